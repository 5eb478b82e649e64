#!/bin/sh
# dpkg says "remove" and rpm 0, unless this is an upgrade. Buffers and /var/lib/dac stay.
set -e
[ -d /run/systemd/system ] || exit 0
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
for unit in dacd.service dacd-standalone.service; do
	# A unit of that name may run another dacd.
	if systemctl show --property ExecStart "$unit" | grep -q path=/usr/bin/dacd; then
		systemctl disable --now "$unit"
	fi
done
