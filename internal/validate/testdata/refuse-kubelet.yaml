name: kubelet
defaults:
  kubelet:
    config:
      clusterDNS: [172.20.0.10] # refused: outside kubernetes.serviceCIDR
      clusterDomain: old.local # refused: networking.dnsDomain
      cgroupDriver: cgroupfs # refused: systemd
      containerRuntimeEndpoint: unix:///var/run/crio/crio.sock # refused: containerd listens
      staticPodPath: /etc/kubelet.d # refused: /etc/kubernetes/manifests
      providerID: aws:///a/i-1 # refused: for each node
      registerWithTaints: [{key: a, effect: NoSchedule}] # refused: use taints
      registerNode: false # refused: never join
      rotateCertificates: no # refused: would expire
      serverTLSBootstrap: false # refused: logs and exec
      healthzPort: 0 # refused: 10248
      address: 127.0.0.1 # refused: could not reach
      maxPods: -1 # refused: at least 0
      imageGCHighThresholdPercent: 70 # refused: imageGCLowThresholdPercent, 80
      containerLogMaxSize: 10MB # refused: not a quantity
      containerLogMaxFiles: 1 # refused: at least 2
      cpuManagerPolicy: Static # refused: none or static
      serializeImagePulls: true
      maxParallelImagePulls: 5 # refused: serializeImagePulls: false
      shutdownGracePeriodCriticalPods: 10s # refused: shutdownGracePeriod
      tlsMinVersion: "1.2" # refused: VersionTLS12
      enforceNodeAllocatable: [pods, kube-reserved] # refused: kubeReservedCgroup
      kubeReserved:
        disk: 1Gi # refused: ephemeral-storage
      evictionHard:
        memory.available: 110% # refused: 0% to 100%
      evictionSoft:
        nodefs.available: 10% # refused: evictionSoftGracePeriod
profiles:
  control-plane:
  worker:
    kubelet:
      extraArgs:
        --cluster-dns: 8.8.8.8,10.96.0.10 # refused: 8.8.8.8
        node_labels: a=b # refused: use labels
        node-ip: 10.0.0.5 # refused: for each node
        cloud-provider: aws # refused: external
