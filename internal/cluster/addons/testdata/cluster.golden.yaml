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
        - name: FELIX_MTUIFACEPATTERN
          value: ^(en|eth).*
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
    local timeoutSeconds = 300
    -- A sync wave ends when its objects are Healthy. This check calls a child Application Progressing
    -- until it has synced and is healthy, or until its time is up. It never says Degraded: that would
    -- fail the parent's sync, and a later wave may hold the very thing that this child lacks.
    local os = require("os")
    local meta = obj.metadata
    local status = obj.status or {}
    local health = status.health or {}
    local sync = (status.sync or {}).status
    local operation = status.operationState or {}
    local automated = (obj.spec.syncPolicy or {}).automated
    local running = obj.operation ~= nil or operation.phase == "Running"

    -- Returns what the wave would wait for, or nil.
    local function awaited()
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "ComparisonError" or condition.type == "InvalidSpecError" then
          return condition.message or condition.type
        end
      end
      -- Argo CD calls an Application healthy before it has any resources.
      if sync == nil or health.status == nil then
        return "not compared with its source yet"
      end
      if running then
        return operation.message or "syncing"
      end
      if sync ~= "Synced" and (automated == nil or automated.enabled == false) then
        return nil -- only a person can sync it
      end
      if sync ~= "Synced" and operation.phase ~= "Succeeded" then
        return operation.message or "not synced yet"
      end
      if health.status ~= "Healthy" then
        return health.message or health.status
      end
      return nil
    end

    -- A child's time runs from its creation. Once it has been deployed, the time runs again from the
    -- start of each later sync, unless that sync is self-healing, which may repeat for ever.
    local function timeIsUp()
      local since = meta.creationTimestamp
      local first = (status.history or {})[1]
      local selfHealing = ((operation.operation or {}).sync or {}).autoHealAttemptsCount ~= nil
      if first ~= nil and operation.startedAt ~= nil and first.deployedAt < operation.startedAt and not selfHealing then
        since = operation.startedAt
      end
      -- Argo CD offers no string library to parse a time with, but these times sort as text.
      -- Given a time, os.date writes it in the local zone, so it is given UTC's clock as a local time.
      return since <= os.date("%Y-%m-%dT%H:%M:%SZ", os.time(os.date("!*t")) - timeoutSeconds)
    end

    -- An Application that manages itself would wait for its own sync to end.
    local itself = meta.name .. ":argoproj.io/Application:" .. meta.namespace .. "/" .. meta.name
    local reason = awaited()
    if reason == nil or (meta.annotations or {})["argocd.argoproj.io/tracking-id"] == itself then
      return {status = "Healthy"}
    end
    local gaveUp = not running and (operation.phase == "Failed" or operation.phase == "Error")
    if gaveUp or timeIsUp() then
      return {status = "Healthy", message = "later waves no longer wait for it: " .. reason}
    end
    return {status = "Progressing", message = reason}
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
