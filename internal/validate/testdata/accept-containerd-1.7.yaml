# renders: max_container_log_line_size SystemdCgroup
# Settings as containerd 1.7 prints them: empty tables, and keys that 2.x dropped, at their defaults.
name: printed
defaults:
  containerd:
    config:
      version: 2
      disabled_plugins: []
      imports: []
      plugin_dir: ""
      proxy_plugins: {}
      grpc: {address: /run/containerd/containerd.sock, gid: 0, tcp_address: ""}
      plugins:
        io.containerd.grpc.v1.cri:
          disable_cgroup: false
          max_container_log_line_size: 16384
          stream_server_port: "0"
          systemd_cgroup: false
          cni: {bin_dir: /opt/cni/bin, conf_dir: /etc/cni/net.d, ip_pref: ""}
          containerd:
            no_pivot: false
            snapshotter: overlayfs
            default_runtime: {runtime_type: "", pod_annotations: [], options: {}}
            runtimes:
              runc: {runtime_engine: "", sandbox_mode: podsandbox, options: {CriuPath: "", IoUid: 0, SystemdCgroup: true}}
          registry: {config_path: "", auths: {}, configs: {}, headers: {}, mirrors: {}}
        io.containerd.internal.v1.tracing: {sampling_ratio: 1.0, service_name: containerd}
        io.containerd.runtime.v1.linux: {no_shim: false, runtime: runc, shim: containerd-shim}
        io.containerd.snapshotter.v1.aufs: {root_path: ""}
