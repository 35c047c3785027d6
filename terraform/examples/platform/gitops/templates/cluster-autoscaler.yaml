{{- $role := include "role" (list $ "cluster-autoscaler") | fromYaml -}}
# After the EBS driver, without which the nodes that it adds would take no pods.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: cluster-autoscaler
  namespace: argocd
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: {{ $role.namespace | quote }}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    {{- include "retry" . | nindent 4 }}
    syncOptions: [ServerSideApply=true]
  source:
    repoURL: https://kubernetes.github.io/autoscaler
    chart: cluster-autoscaler
    targetRevision: 9.59.0
    helm:
      valuesObject:
        {{- include "onControlPlanes" . | nindent 8 }}
        fullnameOverride: cluster-autoscaler
        rbac:
          serviceAccount:
            name: cluster-autoscaler
            annotations:
              eks.amazonaws.com/role-arn: {{ $role.arn | quote }}
        # It simulates the scheduler, so it must have the cluster's minor version.
        image: {tag: v1.36.1}
        awsRegion: {{ .Values.region | quote }}
        autoDiscovery:
          clusterName: {{ .Values.cluster | quote }}
        extraArgs:
          # Otherwise it would take a new node for one that pending pods can't use, and add another.
          startup-taint: ebs.csi.aws.com/agent-not-ready
          # Keeps the zones' groups the same size.
          balance-similar-node-groups: true
          v: 2
        resources:
          requests: {cpu: 100m, memory: 300Mi}
          limits: {memory: 1Gi}
