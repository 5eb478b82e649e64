#!/bin/sh
# dpkg says "remove" and rpm 0, unless this is an upgrade. Buffers and /var/lib/dac stay.
set -e
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
	systemctl disable --now dacd.service dacd-standalone.service
fi
