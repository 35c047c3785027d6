#!/bin/sh
# Removal stops the agent alone. containerd, the kubelet and their files aren't
# the package's, so the node stays in its cluster.
set -e

case "$1" in
0 | remove)
	systemctl disable nodeboot.service
	if [ -d /run/systemd/system ]; then
		systemctl stop nodeboot.service
	fi
	;;
esac
