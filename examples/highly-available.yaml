# Three control planes behind a load balancer, with backups in S3.
# Tag instances nodeboot:cluster=prod, and nodeboot:profile with a name from below.
apiVersion: nodeboot/v1
kind: Cluster
name: prod

kubernetes:
  endpoint: api.prod.example.com:6443

profiles:
  control-plane:
    role: control-plane
  general:
    role: worker
  spot:
    role: worker
    labels: {capacity: spot}
    taints: [capacity=spot:PreferNoSchedule]

backup:
  bucket: example-prod-backups
  interval: 1h
  keep: 72

argocd:
  rootApp:
    repoURL: https://git.example.com/infra/clusters.git
    path: prod
    revision: main
