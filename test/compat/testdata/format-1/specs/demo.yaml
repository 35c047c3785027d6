# The cluster whose records are kept as fixtures.
apiVersion: nodeboot/v1
kind: Cluster
name: demo
profiles:
  control-plane:
    role: control-plane
  worker:
    role: worker
    labels: {tier: apps, node-role.kubernetes.io/apps: ""}
    taints: ["tier=apps:PreferNoSchedule"]
backup: {bucket: backups}
namespaces: [shop]
secrets:
  - name: token
    namespace: shop
    data:
      token: {ssm: /demo/token}
argocd:
  rootApp: {repoURL: "http://git.lab.test/demo.git", path: apps, revision: main}
artifacts:
  mirror: http://10.0.0.1:8080
kubernetes:
  ignorePreflightErrors: [SystemVerification] # the kernel may have no config file or modules
  kubeProxy:
    conntrack: {maxPerCore: 0} # the table belongs to the machine
  endpoint: api.lab.test:6443
defaults:
  containerd:
    mirrors:
      _default: ["http://10.0.0.1:5000"]
    config:
      plugins:
        io.containerd.cri.v1.runtime:
          restrict_oom_score_adj: true # the machine may lack CAP_SYS_RESOURCE
          disable_apparmor: true
  kubelet:
    config:
      failCgroupV1: false
      imageGCHighThresholdPercent: 100 # the disk is shared
      evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
