apiVersion: v1
kind: ConfigMap
metadata: {name: calico-config, namespace: kube-system}
data: {calico_backend: vxlan, veth_mtu: "0"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  template:
    spec:
      tolerations:
        - {operator: Exists}
      initContainers:
        - {name: install-cni, image: "quay.io/calico/cni:test"}
      containers:
        - name: calico-node
          image: quay.io/calico/node:test
          env:
            - {name: CALICO_IPV4POOL_IPIP, value: Never}
            - {name: CALICO_IPV4POOL_VXLAN, value: CrossSubnet}
          readinessProbe:
            exec: {command: [calico-node, -felix-ready]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: calico-kube-controllers, namespace: kube-system}
spec:
  template:
    spec:
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      containers:
        - {name: calico-kube-controllers, image: "quay.io/calico/kube-controllers:test"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ippools.crd.projectcalico.org}
spec:
  names: {kind: IPPool}
  versions: [{name: v1, served: true}]
