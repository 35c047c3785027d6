name: containerd
profiles:
  control-plane:
    containerd:
      mirrors:
        docker.io:
          - https://me:secret@cache.example.com # refused: password: {ssm
          - https://cache.example.com/?region=eu # refused: ignores what follows
      config:
        version: 1 # refused: 2, 3 or 4
  keys:
    role: worker
    containerd:
      config:
        'plugins."io.containerd.grpc.v1.cri".registry': {} # refused: nested maps, starting with plugins:
        oom_score: low # refused: write a number
        plugins:
          cri: {} # refused: no setting "cri"
          io.containerd.grpc.v1.cri.containerd: {} # refused: starting with io.containerd.grpc.v1.cri:
          io.containerd.grpc.v1.cri:
            max_concurent_downloads: 6 # refused: did you mean max_concurrent_downloads
            use_local_image_pull: true # refused: would ignore it
            systemd_cgroup: true # refused: containerd 2 dropped
            stream_server_port: 0 # refused: in quotes
            image_pull_progress_timeout: 5 minutes # refused: a duration
            registry:
              configs:
                registry.example.com:
                  tls: {insecure_skip_verify: true} # refused: containerd.mirrors
  mixed:
    role: worker
    containerd:
      config:
        plugins:
          io.containerd.cri.v1.images: {max_concurrent_downloads: 6}
          io.containerd.grpc.v1.cri:
            enable_cdi: true # refused: either all under
  inline-mirrors:
    role: worker
    containerd:
      config:
        plugins:
          io.containerd.cri.v1.images:
            registry:
              mirrors: {docker.io: {endpoint: ["https://cache.example.com"]}} # refused: use containerd.mirrors
  effects:
    role: worker
    containerd:
      mirrors: {docker.io: [https://cache.example.com]}
      config:
        grpc: {address: /run/other.sock} # refused: /run/containerd/containerd.sock
        disabled_plugins: [zfs] # refused: whole name
        plugins:
          io.containerd.cri.v1.images:
            snapshotter: overlay2 # refused: no such snapshotter
            registry:
              config_path: /etc/containerd/certs.d:/etc/docker/certs.d # refused: turns off the mirrors
          io.containerd.cri.v1.runtime:
            cni: {conf_dir: /etc/cni/other.d} # refused: Calico
            containerd:
              default_runtime_name: crun # refused: no runtime "crun"
              runtimes:
                untyped: {snapshotter: native} # refused: runtime_type
                gpu:
                  runtime_type: io.containerd.runc.v2
                  options: {BinaryName: /usr/bin/gpu-runtime} # refused: SystemdCgroup: true
                runc:
                  options: {NoPivot: true} # refused: no setting "NoPivot"
  not-toml:
    role: worker
    files:
      - {path: /etc/containerd/conf.d/a.toml, content: "[plugins"} # refused: not valid TOML
  drop-in:
    role: worker
    files:
      - path: /etc/containerd/conf.d/a.toml
        content: | # refused: SystemdCgroup
          version = 3
          [plugins."io.containerd.cri.v1.runtime".containerd]
          default_runtime_name = "gpu"
          runtimes.gpu.runtime_type = "io.containerd.runc.v2"
