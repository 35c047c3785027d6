#!/bin/sh
# Installing enables the agent and doesn't start it, since the machine may be
# about to become an image. An upgrade restarts it if it is running.
set -e

if [ "$(systemctl is-enabled nodeboot.service 2>/dev/null)" != masked ]; then
	systemctl enable nodeboot.service
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	# Without --no-block, an upgrade by one of the agent's own commands would wait for itself.
	if systemctl --quiet is-active nodeboot.service; then
		systemctl --no-block restart nodeboot.service
	fi
fi
