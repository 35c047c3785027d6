name: seeds
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team}, data: {k: one}}
  - {url: "https://example.com/more.yaml", sha256: "0000000000000000000000000000000000000000000000000000000000000000"}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team}, data: {k: two}} # refused: ConfigMap
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: team}}
