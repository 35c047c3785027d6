# Gives three API servers one more flag, one at a time, as kubeadm's guide to reconfiguring does.
- name: Change the cluster's configuration
  hosts: control_plane[0]
  environment: &admin {KUBECONFIG: /etc/kubernetes/admin.conf}
  tasks:
    - name: Read it
      ansible.builtin.command: kubectl -n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration}
      register: stored
      changed_when: false
    - name: Add the flag
      ansible.builtin.set_fact:
        configuration: "{{ stored.stdout | from_yaml | combine({'apiServer': {'extraArgs': [flag]}}, recursive=true) }}"
    - name: Store it
      ansible.builtin.command:
        argv: [kubectl, -n, kube-system, patch, configmap, kubeadm-config, -p, "{{ {'data': {'ClusterConfiguration': configuration | to_yaml}} | to_json }}"]

- name: Restart the API servers
  hosts: control_plane
  serial: 1
  environment: *admin
  tasks:
    - name: Write the manifest
      ansible.builtin.shell:
        cmd: cat >/root/cluster.yaml && kubeadm init phase control-plane apiserver --config /root/cluster.yaml
        stdin: "{{ hostvars[groups.control_plane[0]].configuration | to_yaml }}"
    - name: Wait until the new API server is ready
      ansible.builtin.shell: |
        until pgrep -f 'kube-apiserver.*[-]-{{ flag.name }}={{ flag.value }}' && kubectl --server https://{{ ansible_host }}:6443 get --raw /readyz; do
          sleep 0.5
        done
      timeout: 300
      changed_when: false
