name: flags
profiles:
  control-plane:
    kubelet:
      extraArgs:
        max-pods: lots # refused: a whole number
        image-gc-high-threshold: 85% # refused: no unit
        fail-swap-on: no # refused: true or false
        runtime-request-timeout: 10 # refused: a duration
        kube-reserved: cpu=100m,memory=1GB # refused: "1GB" is not a quantity
        system-reserved: disk=1Gi # refused: unknown key
        eviction-hard: memory.available=100Mi # refused: write KEY<VALUE
        eviction-soft: nodefs.available<10% # refused: evictionSoftGracePeriod
        container-runtime-endpoint: "" # refused: containerd listens
        feature-gates: RotateKubeletServerCertificate=false # refused: serverTLSBootstrap
  worker:
    kubelet:
      extraArgs:
        kube-reserved: memory=1Gi
        cpu-manager-policy: static # refused: no reserved CPU
        cluster-dns: "" # refused: find no Service
        allowed-unsafe-sysctls: kernel.* # refused: use sysctls
