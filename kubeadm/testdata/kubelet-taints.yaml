apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
registerWithTaints:
- effect: NoSchedule
  key: domain
  value: auth
