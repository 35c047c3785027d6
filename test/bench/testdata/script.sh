#!/usr/bin/env bash
# The bare script: no check, no retry, and no wait but on a condition. It reaches nodes by
# `lab exec`, which costs less than SSH.
#
#     script.sh LAB cluster CONTROL-PLANE WORKER...
#     script.sh LAB join CONTROL-PLANE WORKER...
#     ENDPOINT=HOST:PORT script.sh LAB three CONTROL-PLANE CONTROL-PLANE CONTROL-PLANE WORKER...
#
# A node is "LAB-NAME NODE-NAME ADDRESS PROVIDER-ID LABELS". With TUNED=true, the cluster gets the
# settings that nodeboot changes for speed.
set -euo pipefail
cd "$(dirname "$0")"
lab=$1 job=$2 plane=$3
workers=("${@:4}")
tuned=${TUNED:-false}
quick_probe='{"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 30}'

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

configuration() {
  if [ -n "${ENDPOINT:-}" ]; then echo "controlPlaneEndpoint: $ENDPOINT"; fi
  if $tuned; then echo 'controllerManager: {extraArgs: [{name: kube-api-burst, value: "200"}, {name: kube-api-qps, value: "100"}]}'; fi
  cat kubeadm.yaml
}

init() {
  read -r _ name address _ <<<"$plane"
  configuration | on "$plane" "
    sed \"s/{{ version.stdout }}/\$(kubeadm version -o short)/\" >/root/kubeadm.yaml
    kubeadm init --config /root/kubeadm.yaml --node-name $name --ignore-preflight-errors SystemVerification"
  if $tuned; then
    kube "
      kubectl -n kube-system patch deployment coredns \\
        -p '{\"spec\": {\"template\": {\"spec\": {\"containers\": [{\"name\": \"coredns\", \"readinessProbe\": $quick_probe}]}}}}'
      kubectl -n kube-system create configmap kubernetes-services-endpoint \\
        --from-literal KUBERNETES_SERVICE_HOST=$address --from-literal KUBERNETES_SERVICE_PORT=6443"
  fi
  kube 'sed s/CrossSubnet/Always/ calico/*/calico-vxlan.yaml | kubectl apply --server-side -f -'
}

join() {
  read -r _ name _ <<<"$1"
  on "$1" "$join_command --node-name $name --ignore-preflight-errors SystemVerification ${*:2}"
}

if [ "$job" = join ]; then
  each prepare "${workers[@]}"
  join_command=$(on "$plane" 'kubeadm token create --print-join-command')
  each join "${workers[@]}"
  exit
fi

each prepare "$plane" "${workers[@]}"
if [ "$job" = three ]; then
  init
  key=$(on "$plane" 'kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml | tail -n 1')
  join_command=$(on "$plane" 'kubeadm token create --print-join-command')
  for other in "${workers[@]:0:2}"; do join "$other" --control-plane --certificate-key "$key"; done
  each join "${workers[@]:2}"
  exit
fi

init
join_command=$(on "$plane" 'kubeadm token create --print-join-command')
each join "${workers[@]}"
# This finds the readiness probes of repo-server and of the controller.
probes=
if $tuned; then
  probes='/path: \/healthz$/,/periodSeconds/{s/initialDelaySeconds: 5$/initialDelaySeconds: 0/; s/periodSeconds: 10$/periodSeconds: 1/}'
fi
kube "
  kubectl create namespace argocd
  sed -e 's/imagePullPolicy: Always/imagePullPolicy: IfNotPresent/' -e '$probes' argo-cd/*/core-install.yaml | kubectl -n argocd apply --server-side -f -"'
  kubectl -n argocd patch secret argocd-secret -p "{\"stringData\": {\"server.secretkey\": \"$SRANDOM$SRANDOM$SRANDOM\"}}"
  kubectl -n argocd wait --for=condition=Available --timeout=5m deployment/argocd-repo-server deployment/argocd-redis
  kubectl -n kube-system wait --for=condition=Available --timeout=5m deployment/coredns
  kubectl apply --server-side -f -' <root.yaml
