# This is not Calico. It is the least that the agent's Calico step and the lab's
# stand-in images need, for machines that can't get the real calico-vxlan.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: calico-config
  namespace: kube-system
data:
  calico_backend: vxlan
  veth_mtu: "0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: calico-node
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: calico-node
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: calico-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico-node}
subjects:
  - {kind: ServiceAccount, name: calico-node, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: calico-node
  namespace: kube-system
  labels: {k8s-app: calico-node}
spec:
  selector:
    matchLabels: {k8s-app: calico-node}
  template:
    metadata:
      labels: {k8s-app: calico-node}
    spec:
      hostNetwork: true
      serviceAccountName: calico-node
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 0
      tolerations:
        - operator: Exists
      containers:
        - name: calico-node
          image: quay.io/calico/node:VERSION
          envFrom:
            - configMapRef: {name: kubernetes-services-endpoint, optional: true}
          env:
            - name: NODENAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: CALICO_IPV4POOL_IPIP
              value: Never
            - name: CALICO_IPV4POOL_VXLAN
              value: CrossSubnet
            - name: FELIX_VXLANMTU
              valueFrom:
                configMapKeyRef: {name: calico-config, key: veth_mtu}
          securityContext: {privileged: true}
          readinessProbe:
            exec:
              command: [/bin/calico-node, -felix-ready]
            timeoutSeconds: 10
          volumeMounts:
            - {name: cni-net-dir, mountPath: /host/etc/cni/net.d}
      volumes:
        - name: cni-net-dir
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calico-kube-controllers
  namespace: kube-system
  labels: {k8s-app: calico-kube-controllers}
spec:
  selector:
    matchLabels: {k8s-app: calico-kube-controllers}
  template:
    metadata:
      labels: {k8s-app: calico-kube-controllers}
    spec:
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      containers:
        - name: calico-kube-controllers
          image: quay.io/calico/kube-controllers:VERSION
