# Baked when no spec is given: the agent's own pins, with Calico and Argo CD Core.
name: image
