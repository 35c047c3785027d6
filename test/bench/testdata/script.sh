#!/usr/bin/env bash
# The bare script: no check, no retry, and no wait but on a condition. It reaches nodes by
# `lab exec`, which costs less than SSH.
#
#     script.sh LAB cluster CONTROL-PLANE WORKER...
#     script.sh LAB join CONTROL-PLANE WORKER...
#
# A node is "LAB-NAME NODE-NAME ADDRESS PROVIDER-ID LABELS".
set -euo pipefail
cd "$(dirname "$0")"
lab=$1 job=$2 plane=$3
workers=("${@:4}")

on() { "$lab" exec "${1%% *}" -- bash -euo pipefail -c "$2"; }
kube() { on "$plane" "export KUBECONFIG=/etc/kubernetes/admin.conf; cd /usr/share/nodeboot/manifests; $1"; }

each() {
  local node pids=()
  for node in "${@:2}"; do
    "$1" "$node" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

prepare() {
  read -r _ name address provider labels <<<"$1"
  on "$1" "
    until systemctl --quiet is-active basic.target 2>/dev/null; do sleep 0.1; done
    hostname $name
    echo $name >/etc/hostname
    echo $address $name >>/etc/hosts
    swapoff --all
    printf 'overlay\nbr_netfilter\n' >/etc/modules-load.d/kubernetes.conf
    modprobe --all overlay br_netfilter 2>/dev/null || true # the lab's kernel has them built in
    printf 'net.ipv4.ip_forward=1\nnet.bridge.bridge-nf-call-iptables=1\n' >/etc/sysctl.d/kubernetes.conf
    sysctl --quiet --load /etc/sysctl.d/kubernetes.conf
    echo KUBELET_EXTRA_ARGS=--provider-id=$provider --node-ip=$address --node-labels=$labels >/etc/default/kubelet
    cat >/etc/systemd/system/kubelet.service
    systemctl enable --now containerd
    systemctl enable kubelet" <kubelet.service
}

init() {
  read -r _ name _ <<<"$plane"
  on "$plane" "
    sed \"s/{{ version.stdout }}/\$(kubeadm version -o short)/\" >/root/kubeadm.yaml
    kubeadm init --config /root/kubeadm.yaml --node-name $name --ignore-preflight-errors SystemVerification" <kubeadm.yaml
}

join() {
  read -r _ name _ <<<"$1"
  on "$1" "$join_command --node-name $name --ignore-preflight-errors SystemVerification"
}

if [ "$job" = join ]; then
  each prepare "${workers[@]}"
  join_command=$(on "$plane" 'kubeadm token create --print-join-command')
  each join "${workers[@]}"
  exit
fi

each prepare "$plane" "${workers[@]}"
init
kube 'sed s/CrossSubnet/Always/ calico/*/calico-vxlan.yaml | kubectl apply --server-side -f -'
join_command=$(on "$plane" 'kubeadm token create --print-join-command')
each join "${workers[@]}"
kube '
  kubectl create namespace argocd
  sed "s/imagePullPolicy: Always/imagePullPolicy: IfNotPresent/" argo-cd/*/core-install.yaml | kubectl -n argocd apply --server-side -f -
  kubectl -n argocd patch secret argocd-secret -p "{\"stringData\": {\"server.secretkey\": \"$SRANDOM$SRANDOM$SRANDOM\"}}"
  kubectl -n argocd wait --for=condition=Available --timeout=5m deployment/argocd-repo-server deployment/argocd-redis
  kubectl -n kube-system wait --for=condition=Available --timeout=5m deployment/coredns
  kubectl apply --server-side -f -' <root.yaml
