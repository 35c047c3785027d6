# The keys of config.toml in containerd 1.7 to 2.3. containerd ignores a key that it doesn't know.
#
# A key takes text, int, float, bool, duration, a list of text (texts), anything (free), or one of
# a|b. A key that containerd 2 dropped is "gone", and may keep only the default that 1.7 prints
# for it: the empty value, or the one after the word. The key * stands for any name.
version: int
root: text
state: text
temp: text
plugin_dir: gone
oom_score: int
imports: texts
disabled_plugins: texts
required_plugins: texts
cgroup: {path: text}
timeouts: {"*": duration}
debug: {address: text, uid: int, gid: int, level: "|trace|debug|info|warn|warning|error|fatal|panic", format: "|text|json", log_trace_id: bool}
grpc:
  <<: &listener {address: text, uid: int, gid: int, max_recv_message_size: int, max_send_message_size: int}
  tcp_address: text
  tcp_tls_ca: text
  tcp_tls_cert: text
  tcp_tls_key: text
  tcp_tls_common_name: text
ttrpc: &socket {address: text, uid: int, gid: int}
metrics: {address: text, grpc_histogram: bool}
proxy_plugins:
  "*": {type: text, address: text, platform: text, exports: {"*": text}, capabilities: texts}
stream_processors:
  "*": {accepts: texts, returns: text, path: text, args: texts, env: texts}

plugins:
  io.containerd.cri.v1.images:
    <<: &images
      max_concurrent_downloads: int
      image_pull_progress_timeout: duration
      image_pull_with_sync_fs: bool
      stats_collect_period: int
      image_decryption: {key_model: text}
      registry:
        config_path: text
        mirrors: free
        headers: {"*": texts}
        auths:
          "*": &auth {username: text, password: text, auth: text, identitytoken: text}
        configs:
          "*": {auth: *auth, tls: gone}
    snapshotter: text
    disable_snapshot_annotations: bool
    discard_unpacked_layers: bool
    concurrent_layer_fetch_buffer: int
    use_local_image_pull: bool
    pinned_images: {"*": text}
    runtime_platforms:
      "*": {platform: text, snapshotter: text}

  io.containerd.cri.v1.runtime:
    <<: &runtime
      cdi_spec_dirs: texts
      device_ownership_from_security_context: bool
      disable_apparmor: bool
      disable_cgroup: gone
      disable_hugetlb_controller: bool
      disable_proc_mount: bool
      drain_exec_sync_io_timeout: duration
      enable_cdi: bool
      enable_criu: bool
      enable_experimental_restore_via_create: bool
      enable_selinux: bool
      enable_unprivileged_icmp: bool
      enable_unprivileged_ports: bool
      ignore_deprecation_warnings: texts
      ignore_image_defined_volumes: bool
      max_container_log_line_size: int
      netns_mounts_under_state_dir: bool
      restrict_oom_score_adj: bool
      selinux_category_range: int
      stats_retention_period: duration
      systemd_cgroup: gone
      tolerate_missing_hugetlb_controller: bool
      unset_seccomp_profile: text
      cni:
        bin_dir: text
        bin_dirs: texts
        conf_dir: text
        conf_template: text
        ip_pref: "|ipv4|ipv6|cni"
        max_conf_num: int
        setup_serially: bool
        use_internal_loopback: bool
    stats_collect_period: duration
    containerd: &runtimes
      default_runtime_name: text
      default_runtime: gone
      untrusted_workload_runtime: gone
      no_pivot: gone
      ignore_blockio_not_enabled_errors: bool
      ignore_rdt_not_enabled_errors: bool
      runtimes:
        "*":
          base_runtime_spec: text
          cgroup_writable: bool
          cni_conf_dir: text
          cni_max_conf_num: int
          container_annotations: texts
          io_type: "|fifo|streaming"
          options: {"*": free}
          pod_annotations: texts
          privileged_without_host_devices: bool
          privileged_without_host_devices_all_devices_allowed: bool
          runtime_engine: gone
          runtime_path: text
          runtime_root: gone
          runtime_type: text
          sandbox_mode: text
          sandboxer: text
          snapshotter: text

  # In formats 3 and 4 only the stream settings are left here.
  io.containerd.grpc.v1.cri:
    <<: [*images, *runtime]
    sandbox_image: text
    containerd:
      <<: *runtimes
      snapshotter: text
      disable_snapshot_annotations: bool
      discard_unpacked_layers: bool
    disable_tcp_service: bool
    enable_tls_streaming: bool
    stream_idle_timeout: duration
    stream_server_address: text
    stream_server_port: text
    x509_key_pair_streaming: {tls_cert_file: text, tls_key_file: text}

  io.containerd.differ.v1.erofs: {mkfs_options: texts, enable_tar_index: bool, enable_dmverity: bool}
  io.containerd.gc.v1.scheduler: {pause_threshold: float, deletion_threshold: int, mutation_threshold: int, schedule_delay: duration, startup_delay: duration}
  io.containerd.image-verifier.v1.bindir: {bin_dir: text, max_verifiers: int, per_verifier_timeout: duration}
  io.containerd.internal.v1.opt: {path: text}
  io.containerd.internal.v1.restart: {interval: duration}
  io.containerd.internal.v1.tracing: {service_name: text, sampling_ratio: float}
  io.containerd.metadata.v1.bolt: {content_sharing_policy: shared|isolated, no_sync: bool}
  io.containerd.metrics.v1.grpc-prometheus: {grpc_histogram: bool}
  io.containerd.monitor.container.v1.restart: {interval: duration}
  io.containerd.monitor.task.v1.cgroups: {no_prometheus: bool}
  io.containerd.monitor.v1.cgroups: {no_prometheus: gone}
  io.containerd.mount-handler.v1.erofs: {}
  io.containerd.nri.v1.nri:
    default_validator: {"*": free}
    disable: bool
    disable_connections: bool
    plugin_config_path: text
    plugin_path: text
    plugin_registration_timeout: duration
    plugin_request_timeout: duration
    socket_path: text
  io.containerd.runtime.v1.linux: {no_shim: gone, runtime: gone runc, runtime_root: gone, shim: gone containerd-shim, shim_debug: gone}
  io.containerd.runtime.v2.task: {platforms: texts, sched_core: gone}
  io.containerd.server.v1.debug: *socket
  io.containerd.server.v1.grpc: *listener
  io.containerd.server.v1.grpc-tcp: {address: text, tls_ca: text, tls_cert: text, tls_key: text, tls_common_name: text, max_recv_message_size: int, max_send_message_size: int}
  io.containerd.server.v1.metrics: {address: text}
  io.containerd.server.v1.ttrpc: *socket
  io.containerd.service.v1.diff-service: {default: texts, sync_fs: bool}
  io.containerd.service.v1.tasks-service: {blockio_config_file: text, rdt_config_file: text}
  io.containerd.shim.v1.manager: {env: texts, socket_dir: text}
  io.containerd.snapshotter.v1.aufs: gone
  io.containerd.snapshotter.v1.blockfile: {root_path: text, scratch_file: text, fs_type: text, mount_options: texts, recreate_scratch: bool}
  io.containerd.snapshotter.v1.btrfs: {root_path: text}
  io.containerd.snapshotter.v1.devmapper: {root_path: text, pool_name: text, base_image_size: text, async_remove: bool, discard_blocks: bool, fs_type: text, fs_options: text}
  io.containerd.snapshotter.v1.erofs: {root_path: text, ovl_mount_options: texts, enable_fsverity: bool, set_immutable: bool, default_size: text, dmverity_mode: text}
  io.containerd.snapshotter.v1.native: {root_path: text}
  io.containerd.snapshotter.v1.overlayfs: {root_path: text, upperdir_label: bool, sync_remove: bool, slow_chown: bool, mount_options: texts}
  io.containerd.snapshotter.v1.zfs: {root_path: text}
  io.containerd.tracing.processor.v1.otlp: {endpoint: text, protocol: text, insecure: bool}
  io.containerd.transfer.v1.local:
    check_platform_supported: bool
    concurrent_layer_fetch_buffer: int
    config_path: text
    max_concurrent_downloads: int
    max_concurrent_unpacks: int
    max_concurrent_uploaded_layers: int
    unpack_config: free

# The options of a runtime of the type io.containerd.runc.v2. Other types define their own.
---
BinaryName: text
CriuImagePath: text
CriuPath: gone
CriuWorkPath: text
IoGid: int
IoUid: int
NoNewKeyring: bool
NoPivotRoot: bool
Root: text
ShimCgroup: text
SystemdCgroup: bool
TaskApiAddress: text
TaskApiVersion: int
