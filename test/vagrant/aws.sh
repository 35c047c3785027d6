#!/bin/sh
# aws.sh [SPEC] starts the lab's AWS stand-ins for the Vagrantfile's machines, in place of this
# checkout's lab. It needs root. `bin/lab down` ends them, and removes the interface made here.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
bin=$here/../../bin

"$bin/lab" up "${1:-$here/../lab/demo/cluster.yaml}"

# A cable from the lab's bridge to this machine, whose network namespace goes in as standard input.
"$bin/lab" run -- ip link add vagrant mtu 9001 master vpc up \
  type veth peer name nodeboot0 netns /proc/self/fd/0 </proc/$$/ns/net
# This end is only for VirtualBox to plug into: it gets no address and answers no ARP.
ip link set nodeboot0 addrgenmode none arp off
ip link set nodeboot0 up

# The Vagrantfile has the MAC addresses that follow from these. Workers usually get 10.0.2.x,
# which VirtualBox keeps for itself.
"$bin/lab" attach control-plane "$bin/control-plane.tar" --address 10.0.1.10
"$bin/lab" attach worker "$bin/worker.tar" --address 10.0.3.10
