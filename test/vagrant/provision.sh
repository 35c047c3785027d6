#!/bin/sh
# provision.sh ARCHIVE makes a Debian guest a lab instance, and starts the agent.
# ARCHIVE is what `lab attach` wrote. Vagrant and `make test-vm` both run this, as root.
set -eu

# The lab has no package mirror, so this comes before its DNS server takes over.
if ! command -v iptables >/dev/null || ! command -v conntrack >/dev/null; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes iptables conntrack
fi

tar --extract --touch --file "$1" --directory /
ldconfig
hostname --file /etc/hostname

# Only a reload gives units the addresses of the lab's IMDS and AWS.
systemctl enable --no-reload systemd-networkd.service nodeboot.service
systemctl daemon-reload
systemctl restart systemd-networkd.service nodeboot.service
