name: sysctls
defaults:
  sysctls:
    net/ipv4/ip_forward: 0 # refused: net.ipv4.ip_forward to be 1
    net.ipv4.conf.all.forwarding: 0 # refused: net.ipv4.conf.all.forwarding to be 1
    net.bridge.bridge-nf-call-iptables: 0 # refused: bridge-nf-call-iptables to be 1
    net.core.somaxconn: 4096
profiles:
  control-plane:
    sysctls:
      net/core/somaxconn: 1024 # refused: the same setting
  worker:
    kubelet: {config: {protectKernelDefaults: true}}
    sysctls:
      vm.overcommit_memory: 2 # refused: protectKernelDefaults
