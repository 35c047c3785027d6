name: matches
profiles:
  control-plane: {match: {Name: "main-?"}}
  web: {role: worker, match: {Name: web-*}}
  canary: {role: worker, match: {Name: web-canary-*}} # refused: the profile web on line 4
  first: {role: worker, match: {Name: main-1, team: a}} # refused: the profile control-plane
  more-mains: {role: worker, match: {Name: "main-1?"}}
  gpu: {role: worker, match: {Name: "*-gpu"}}
