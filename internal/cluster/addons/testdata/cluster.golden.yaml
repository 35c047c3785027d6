---
apiVersion: v1
data:
  KUBERNETES_SERVICE_HOST: 10.0.0.5
  KUBERNETES_SERVICE_PORT: "6443"
kind: ConfigMap
metadata:
  name: kubernetes-services-endpoint
  namespace: kube-system
---
apiVersion: v1
data:
  calico_backend: vxlan
  veth_mtu: "8951"
kind: ConfigMap
metadata:
  name: calico-config
  namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: calico-node
  namespace: kube-system
spec:
  template:
    metadata:
      annotations:
        nodeboot.io/settings: 893537d4f94f4455
    spec:
      containers:
      - env:
        - name: CALICO_IPV4POOL_IPIP
          value: Never
        - name: CALICO_IPV4POOL_VXLAN
          value: Always
        - name: CALICO_IPV4POOL_CIDR
          value: 192.168.0.0/16
        - name: IP_AUTODETECTION_METHOD
          value: kubernetes-internal-ip
        image: quay.io/calico/node:test
        imagePullPolicy: IfNotPresent
        name: calico-node
        readinessProbe:
          exec:
            command:
            - calico-node
            - -felix-ready
      initContainers:
      - image: quay.io/calico/cni:test
        imagePullPolicy: IfNotPresent
        name: install-cni
      tolerations:
      - operator: Exists
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calico-kube-controllers
  namespace: kube-system
spec:
  template:
    spec:
      containers:
      - image: quay.io/calico/kube-controllers:test
        imagePullPolicy: IfNotPresent
        name: calico-kube-controllers
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
      - effect: NoSchedule
        key: role
        operator: Equal
        value: master
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.crd.projectcalico.org
spec:
  names:
    kind: IPPool
  versions:
  - name: v1
    served: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: argocd
---
apiVersion: v1
kind: Secret
metadata:
  name: argocd-redis
  namespace: argocd
stringData:
  auth: (random)
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.argoproj.io
spec:
  names:
    kind: Application
  versions:
  - name: v1alpha1
    served: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appprojects.argoproj.io
spec:
  names:
    kind: AppProject
  versions:
  - name: v1alpha1
    served: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: argocd-application-controller
---
apiVersion: v1
data:
  resource.customizations.health.argoproj.io_Application: |
    -- A sync wave waits until its Applications are Healthy. Argo CD calls an Application healthy
    -- before it has any resources, so its own word counts only once it has synced.
    local status = obj.status or {}
    local health = status.health or {}
    local sync = (status.sync or {}).status
    local operation = status.operationState or {}
    local automated = (obj.spec.syncPolicy or {}).automated

    -- An Application that manages itself would wait for its own sync to end.
    local meta = obj.metadata
    local itself = meta.name .. ":argoproj.io/Application:" .. meta.namespace .. "/" .. meta.name
    if (meta.annotations or {})["argocd.argoproj.io/tracking-id"] == itself then
      return {status = "Healthy"}
    end
    -- Degraded fails the parent's sync, whose retry can then pick up the commit that mends the child.
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "ComparisonError" or condition.type == "InvalidSpecError" then
        return {status = "Degraded", message = condition.message}
      end
    end
    if sync == nil or health.status == nil then
      return {status = "Progressing", message = "not compared with its source yet"}
    end
    if obj.operation ~= nil or operation.phase == "Running" then
      return {status = "Progressing", message = operation.message or "syncing"}
    end
    -- One that a person syncs, or that differs from Git after a good sync, would hold its wave for ever.
    if sync ~= "Synced" and automated ~= nil and automated.enabled ~= false and operation.phase ~= "Succeeded" then
      if operation.phase == nil then
        return {status = "Progressing", message = "not synced yet"}
      end
      return {status = "Degraded", message = operation.message}
    end
    return {status = health.status, message = health.message}
  stock: setting
  timeout.reconciliation: 60s
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
---
apiVersion: v1
data:
  server.insecure: "true"
kind: ConfigMap
metadata:
  name: argocd-cmd-params-cm
  namespace: argocd
---
apiVersion: v1
data:
  ssh_known_hosts: |
    stock.example.com ssh-ed25519 AAAA
    git.example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
kind: ConfigMap
metadata:
  name: argocd-ssh-known-hosts-cm
  namespace: argocd
---
apiVersion: v1
kind: Secret
metadata:
  name: argocd-secret
  namespace: argocd
stringData:
  server.secretkey: (random)
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: redis
  name: argocd-redis
  namespace: argocd
spec:
  template:
    spec:
      containers:
      - args:
        - --save
        - ""
        - --appendonly
        - "no"
        image: redis:test
        imagePullPolicy: IfNotPresent
        name: redis
      nodeSelector:
        role: master
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: role
        operator: Equal
        value: master
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
  namespace: argocd
spec:
  strategy:
    rollingUpdate:
      maxSurge: 25%
  template:
    metadata:
      annotations:
        nodeboot.io/settings: 48c682dca29c20e3
    spec:
      containers:
      - env:
        - name: TIMEOUT
          valueFrom:
            configMapKeyRef:
              key: timeout.reconciliation
              name: argocd-cm
        - name: LOG_LEVEL
          valueFrom:
            configMapKeyRef:
              key: reposerver.log.level
              name: argocd-cmd-params-cm
        image: quay.io/argoproj/argocd:test
        imagePullPolicy: IfNotPresent
        name: argocd-repo-server
        readinessProbe:
          failureThreshold: 30
          httpGet:
            path: /healthz
            port: 8084
          initialDelaySeconds: 0
          periodSeconds: 1
      nodeSelector:
        kubernetes.io/os: linux
        role: master
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: role
        operator: Equal
        value: master
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: argocd-application-controller
  namespace: argocd
spec:
  template:
    spec:
      containers:
      - image: quay.io/argoproj/argocd:test
        imagePullPolicy: IfNotPresent
        name: argocd-application-controller
      nodeSelector:
        role: master
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: role
        operator: Equal
        value: master
---
apiVersion: v1
kind: Namespace
metadata:
  name: external-secrets
---
apiVersion: v1
kind: Namespace
metadata:
  name: argocd
---
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap
  namespace: external-secrets
stringData:
  key: (from the SSM parameter /golden/key)
type: Opaque
---
apiVersion: v1
data:
  type: Z2l0
  url: aHR0cHM6Ly9naXQuZXhhbXBsZS5jb20vYXBwcy5naXQ=
  username: ZGVwbG95
kind: Secret
metadata:
  labels:
    argocd.argoproj.io/secret-type: repository
  name: repo-ccc035a308818560
  namespace: argocd
stringData:
  password: (from the SSM parameter /golden/token)
type: Opaque
---
apiVersion: v1
data:
  type: Z2l0
  url: c3NoOi8vZ2l0QGdpdC5leGFtcGxlLmNvbS9jaGFydHMuZ2l0
kind: Secret
metadata:
  labels:
    argocd.argoproj.io/secret-type: repository
  name: repo-4bac24ecc3e700d0
  namespace: argocd
stringData:
  sshPrivateKey: (from the SSM parameter /golden/ssh)
type: Opaque
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: default
  namespace: argocd
spec:
  clusterResourceWhitelist:
  - group: '*'
    kind: '*'
  destinations:
  - namespace: '*'
    server: '*'
  sourceRepos:
  - '*'
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: root
  namespace: argocd
spec:
  destination:
    namespace: argocd
    server: https://kubernetes.default.svc
  project: default
  source:
    path: apps
    repoURL: https://git.example.com/apps.git
    targetRevision: HEAD
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    retry:
      backoff:
        duration: 5s
        factor: 2
        maxDuration: 1m
      limit: -1
      refresh: true
