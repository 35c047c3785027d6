name: merged
defaults:
  kubelet:
    config:
      enforceNodeAllocatable: [pods]
      reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]
profiles:
  control-plane:
    kubelet:
      config:
        enforceNodeAllocatable: [none] # refused: none is not alone
        reservedMemory: [{numaNode: 0, limits: {memory: 2Gi}}] # refused: line 6 reserves this
        clusterDNS: [] # refused: find no Service
        cpuManagerPolicy: static # refused: kubeReserved.cpu above 0
        kubeReserved: {cpu: "0"}
        allowedUnsafeSysctls: [net.core.somaxconn, vm.max_map_count] # refused: use sysctls
        featureGates: {RotateKubeletServerCertificate: false} # refused: serverTLSBootstrap
        resolvConf: /run/systemd/resolve/stub-resolv.conf # refused: forward to itself
  worker:
    kubelet:
      config:
        enforceNodeAllocatable: [pods] # refused: repeated
        reservedMemory: [{numaNode: 1, limits: {memory: 2Gi}}]
        clusterDNS: [10.96.0.10, dns.example.com] # refused: not an IP address
