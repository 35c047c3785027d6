name: ranges
kubernetes:
  podCIDR: 169.254.0.0/16 # refused: metadata
  serviceCIDR: 127.1.0.0/16 # refused: loopback
