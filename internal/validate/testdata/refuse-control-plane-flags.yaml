name: flags
kubernetes:
  endpoint: localhost # refused: on itself
  clusterConfiguration:
    apiServer:
      extraArgs:
        - {name: enable-admission-plugins, value: AlwaysPullImages} # refused: without NodeRestriction
        - {name: disable-admission-plugins, value: AlwaysPullImages} # refused: both enabled and disabled
        - {name: encryption-provider-config, value: enc.yaml} # refused: absolute path
        - {name: audit-policy-file, value: /audit/policy.yaml} # refused: "/etc/audit/policy.yaml" on every control plane
        - {name: audit-log-maxsize, value: 100M} # refused: a whole number
        - {name: service-node-port-range, value: "30000:32767"} # refused: 30000-32767
        - {name: runtime-config, value: api/all=false} # refused: core API
      extraVolumes: [{name: audit, hostPath: /etc/audit, mountPath: /audit}]
    controllerManager:
      extraArgs: [{name: secure-port, value: "0"}] # refused: must be 10257
    scheduler:
      extraArgs: [{name: bind-address, value: 10.0.0.5}] # refused: one node's address
    etcd:
      local:
        extraArgs:
          - {name: quota-backend-bytes, value: 8Gi} # refused: a whole number
          - {name: listen-metrics-urls, value: "http://10.0.0.5:2381"} # refused: one node's address
  kubeProxy:
    bindAddress: 10.0.0.5 # refused: one node's address
    metricsBindAddress: 10.0.0.5:10249 # refused: one node's address
profiles:
  control-plane:
    labels: {node-role.kubernetes.io/control-plane: ""}
  worker:
    files: [{path: /etc/audit/policy.yaml}]
    labels:
      kubernetes.io/hostname: a # refused: use nodeName
      node-role.kubernetes.io/control-plane: "" # refused: taken for control planes
