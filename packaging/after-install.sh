#!/bin/sh
# An upgrade restarts a dacd that runs, which leaves its buffers running.
set -e
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart dacd.service dacd-standalone.service || echo "dacd did not restart; see journalctl -u dacd" >&2
fi
