name: objects
secrets:
  - {name: a, namespace: team, type: kubernetes.io/tls, data: {tls.crt: {ssm: /a}}} # refused: tls.crt and tls.key
  - {name: b, namespace: team, type: kubernetes.io/dockerconfigjson, data: {config.json: {ssm: /a}}} # refused: .dockerconfigjson
  - {name: c, namespace: team, type: kubernetes.io/basic-auth, data: {password: {ssm: /a}}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: My_Config, namespace: team}} # refused: lower-case
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: My_Team}} # refused: not a namespace
  - {apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}} # refused: Pod Security admission
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "team:Reader"}}
  - {apiVersion: v1, kind: Secret, metadata: {name: d, namespace: team}, type: kubernetes.io/service-account-token} # refused: annotation
  - inline: |
      apiVersion: networking.k8s.io/v1beta1 # refused: use networking.k8s.io/v1
      kind: Ingress
      metadata: {name: a, namespace: team}
