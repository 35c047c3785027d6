name: own
defaults:
  nodeName: tag:Name
profiles:
  control-plane:
    role: control-plane
    match: {Name: own-master}
  worker:
    role: worker
    match: {Name: own-worker-*}
