apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: applications.argoproj.io}
spec:
  names: {kind: Application}
  versions: [{name: v1alpha1, served: true}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: appprojects.argoproj.io}
spec:
  names: {kind: AppProject}
  versions: [{name: v1alpha1, served: true}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: argocd-application-controller}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm}
data: {stock: setting}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cmd-params-cm}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-ssh-known-hosts-cm}
data:
  ssh_known_hosts: |
    stock.example.com ssh-ed25519 AAAA
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-redis
  labels: {app.kubernetes.io/component: redis}
spec:
  template:
    spec:
      containers:
        - name: redis
          image: redis:test
          args: [--save, "", --appendonly, "no"]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-repo-server}
spec:
  strategy:
    rollingUpdate: {maxSurge: 25%}
  template:
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: argocd-repo-server
          image: quay.io/argoproj/argocd:test
          imagePullPolicy: Always
          env:
            - name: TIMEOUT
              valueFrom: {configMapKeyRef: {name: argocd-cm, key: timeout.reconciliation}}
            - name: LOG_LEVEL
              valueFrom: {configMapKeyRef: {name: argocd-cmd-params-cm, key: reposerver.log.level}}
          readinessProbe:
            httpGet: {path: /healthz, port: 8084}
            initialDelaySeconds: 5
            periodSeconds: 10
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: argocd-application-controller}
spec:
  template:
    spec:
      containers:
        - {name: argocd-application-controller, image: "quay.io/argoproj/argocd:test"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: argocd-redis-network-policy}
