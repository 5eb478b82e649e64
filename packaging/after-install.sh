#!/bin/sh
# An upgrade restarts a dacd that runs, which leaves its buffers running.
set -e
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
for other in /etc/systemd/system/dacd.service /usr/local/bin/dacd /usr/local/bin/dacctl; do
	[ ! -e "$other" ] || echo "$other comes before this package's; remove it, unless you mean that" >&2
done
# In an upgrade, dpkg gives the old version second, and rpm a count above 1 first.
case $1:${2-} in
configure:?* | [2-9]:)
	systemctl try-restart dacd.service dacd-standalone.service || echo "dacd did not restart; see journalctl -u dacd" >&2
	;;
esac
