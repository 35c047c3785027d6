apiVersion: nodeboot/v1
kind: Cluster
name: compressed
defaults:
  files:
    - path: /etc/motd
      content: |
        Grüße from {{ braces }}, which SSM refuses in a plain value.
