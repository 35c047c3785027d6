# Upgrades a cluster by one minor version, as kubeadm's guide does. Like nodeboot, it downloads on all nodes
# at once and ahead, renews no certificate, and drains a node only for its kubelet. It takes no backup,
# and skips kubeadm's preflight, whose test Job never ends with the lab's pause image.
- name: Download
  hosts: all
  vars:
    release: http://10.0.0.1:8080/kubernetes-amd64/{{ version }}
  tasks:
    - name: Make room
      ansible.builtin.file: {path: "/opt/{{ version }}", state: directory}
    - name: Fetch the programs
      ansible.builtin.get_url: {url: "{{ release }}/{{ item }}", checksum: "sha256:{{ release }}/{{ item }}.sha256", dest: "/opt/{{ version }}/", mode: "0755"}
      loop: [kubeadm, kubelet, kubectl]
    - name: Pull the images
      ansible.builtin.shell: >-
        /opt/{{ version }}/kubeadm config images list --kubernetes-version {{ version }} |
        grep -E '{{ "." if "control_plane" in group_names else "kube-proxy|pause" }}' | xargs -n 1 -P 0 crictl pull

- name: Upgrade the control planes
  hosts: control_plane
  serial: 1
  tasks:
    - name: Run kubeadm upgrade
      ansible.builtin.command: >-
        /opt/{{ version }}/kubeadm upgrade {{ "apply --yes " ~ version if inventory_hostname == groups.control_plane[0] else "node" }}
        --certificate-renewal=false --skip-phases preflight

- name: Upgrade the kubelets
  hosts: control_plane:workers
  serial: 1
  environment: &admin {KUBECONFIG: /etc/kubernetes/admin.conf}
  vars:
    # A control plane's own API server may restart with its kubelet.
    other: "{{ groups.control_plane | reject('eq', inventory_hostname) | first }}"
  tasks:
    - name: Drain
      ansible.builtin.command: kubectl drain {{ node_name }} --ignore-daemonsets --delete-emptydir-data --timeout 5m
      delegate_to: "{{ other }}"
      register: drained
      until: drained is success # the last kubelet may be restarting its API server
      retries: 30
      delay: 1
    - name: Install the programs, and restart the kubelet
      ansible.builtin.shell: |
        set -e
        {% if "workers" in group_names %}/opt/{{ version }}/kubeadm upgrade node --skip-phases preflight{% endif %}

        mv /opt/{{ version }}/* /usr/local/bin/
        systemctl restart kubelet
    - name: Wait until the node is ready, and uncordon it
      ansible.builtin.shell: |
        set -e
        kubectl wait node/{{ node_name }} --for jsonpath={.status.nodeInfo.kubeletVersion}={{ version }} --timeout 5m
        kubectl wait node/{{ node_name }} --for condition=Ready --timeout 5m
        {% if "control_plane" in group_names %}
        until kubectl --server https://{{ ansible_host }}:6443 get --raw /readyz; do sleep 0.5; done
        kubectl -n kube-system wait pods --selector tier=control-plane --field-selector spec.nodeName={{ node_name }} --for condition=Ready --timeout 5m
        {% endif %}
        kubectl uncordon {{ node_name }}
      delegate_to: "{{ other }}"
      register: waited
      until: waited is success # a watch ends with its API server
      retries: 30
      delay: 1

- name: Wait for the add-ons
  hosts: control_plane[0]
  environment: *admin
  tasks:
    - name: Wait for kube-proxy and CoreDNS
      ansible.builtin.command: kubectl -n kube-system rollout status daemonset/kube-proxy deployment/coredns --timeout 5m
      changed_when: false
