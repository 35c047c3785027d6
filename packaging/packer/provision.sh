#!/bin/sh
# Runs as root on the instance that Packer turns into an image.
set -eu

# The first boot is still changing the machine. Its exit code also reports mere warnings.
cloud-init status --wait || true

install_deb() {
	DEBIAN_FRONTEND=noninteractive apt-get install --yes --option DPkg::Lock::Timeout=600 "$1"
}

# dnf doesn't wait for rpm's lock, which the SSM agent may hold at boot.
install_rpm() {
	for _ in 1 2 3 4 5; do
		dnf install --assumeyes "$@" && return
		sleep 20
	done
	return 1
}

if [ -e /tmp/nodeboot.rpm ]; then
	install_rpm /tmp/nodeboot.rpm amazon-ssm-agent
	systemctl enable amazon-ssm-agent.service
else
	install_deb /tmp/nodeboot.deb
	# Ubuntu's images have the SSM agent as a snap, and Debian's have none.
	if ! snap list amazon-ssm-agent >/dev/null 2>&1; then
		curl --fail --silent --show-error --retry 5 --output /tmp/amazon-ssm-agent.deb \
			"https://$S3_HOST/amazon-ssm-$REGION/latest/debian_$ARCH/amazon-ssm-agent.deb"
		install_deb /tmp/amazon-ssm-agent.deb
		systemctl enable amazon-ssm-agent.service
	fi
fi

agent bake /tmp/nodeboot-spec.yaml

if [ -e /tmp/nodeboot.rpm ]; then dnf clean all; else apt-get clean; fi
rm -f /tmp/nodeboot.deb /tmp/nodeboot.rpm /tmp/nodeboot-spec.yaml /tmp/amazon-ssm-agent.deb /etc/ssh/ssh_host_*
cloud-init clean --logs
df -h /
