# The work of script.sh, as a playbook that may be run again. It gathers no facts, installs no
# package, and logs in as root to spare sudo.
- name: Prepare the nodes
  hosts: all
  tasks:
    - name: Wait for SSH
      ansible.builtin.wait_for_connection:
    - name: Set the hostname
      ansible.builtin.hostname: {name: "{{ node_name }}", use: systemd}
    - name: Have the name resolve
      ansible.builtin.lineinfile: {path: /etc/hosts, line: "{{ ansible_host }} {{ node_name }}"}
    - name: Turn swap off
      ansible.builtin.command: swapoff --all
      changed_when: false
    - name: Load the modules at boot
      ansible.builtin.copy: {dest: /etc/modules-load.d/kubernetes.conf, content: "overlay\nbr_netfilter\n"}
    - name: Load them now
      ansible.builtin.command: modprobe --all overlay br_netfilter
      changed_when: false
      failed_when: false # the lab's kernel has them built in
    - name: Set the sysctls
      ansible.posix.sysctl: {name: "{{ item }}", value: "1", sysctl_file: /etc/sysctl.d/kubernetes.conf}
      loop: [net.ipv4.ip_forward, net.bridge.bridge-nf-call-iptables]
    - name: Start containerd
      ansible.builtin.systemd: {name: containerd, enabled: true, state: started}
    - name: Give the kubelet its flags
      ansible.builtin.copy:
        dest: /etc/default/kubelet
        content: "KUBELET_EXTRA_ARGS=--provider-id={{ provider_id }} --node-ip={{ ansible_host }} --node-labels={{ labels }}\n"
    - name: Give the kubelet its unit
      ansible.builtin.copy: {src: kubelet.service, dest: /etc/systemd/system/}
    - name: Enable the kubelet
      ansible.builtin.systemd: {name: kubelet, enabled: true}

- name: Found the cluster
  hosts: control_plane
  environment: &admin {KUBECONFIG: /etc/kubernetes/admin.conf}
  tasks:
    - name: Ask kubeadm for its version
      ansible.builtin.command: kubeadm version -o short
      register: version
      changed_when: false
    - name: Write kubeadm's configuration
      ansible.builtin.template: {src: kubeadm.yaml, dest: /root/}
    - name: Run kubeadm init
      ansible.builtin.command:
        cmd: kubeadm init --config /root/kubeadm.yaml --node-name {{ node_name }} --ignore-preflight-errors SystemVerification
        creates: /etc/kubernetes/admin.conf
    - name: Apply Calico
      ansible.builtin.shell: sed s/CrossSubnet/Always/ /usr/share/nodeboot/manifests/calico/*/calico-vxlan.yaml | kubectl apply --server-side -f -
      changed_when: false

- name: Join the workers
  hosts: workers
  tasks:
    - name: Make a token
      ansible.builtin.command: kubeadm token create --print-join-command
      delegate_to: "{{ groups.control_plane[0] }}"
      run_once: true
      register: join_command
      changed_when: false
    - name: Run kubeadm join
      ansible.builtin.command:
        cmd: "{{ join_command.stdout }} --node-name {{ node_name }} --ignore-preflight-errors SystemVerification"
        creates: /etc/kubernetes/kubelet.conf

- name: Hand over to Argo CD
  hosts: control_plane
  environment: *admin
  tasks:
    - name: Apply Argo CD
      ansible.builtin.shell: |
        set -e
        kubectl create namespace argocd --dry-run=client -o yaml | kubectl apply --server-side -f -
        sed 's/imagePullPolicy: Always/imagePullPolicy: IfNotPresent/' /usr/share/nodeboot/manifests/argo-cd/*/core-install.yaml |
          kubectl -n argocd apply --server-side -f -
        kubectl -n argocd patch secret argocd-secret -p '{"stringData": {"server.secretkey": "{{ provider_id | hash }}"}}'
      changed_when: false
    - name: Wait for repo-server, Redis and CoreDNS
      ansible.builtin.shell: |
        set -e
        kubectl -n argocd wait --for=condition=Available --timeout=5m deployment/argocd-repo-server deployment/argocd-redis
        kubectl -n kube-system wait --for=condition=Available --timeout=5m deployment/coredns
      changed_when: false
    - name: Make the root Application
      ansible.builtin.command:
        cmd: kubectl apply --server-side -f -
        stdin: "{{ lookup('file', 'root.yaml') }}"
      changed_when: false
