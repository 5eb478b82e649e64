#!/bin/bash
# The least that makes a MooseFS on a lab server's spare drives, with every step that can be in parallel.
# Usage: moosefs.sh start DRIVES, or moosefs.sh stop
set -eu
top=/run/by-hand
address=10.0.1.1

if [[ $1 == stop ]]; then
	umount $top/mnt
	for pid in $(<$top/pids); do
		kill -9 "$pid" 2>/dev/null || true
	done
	for dir in "$top"/drive[0-9]*; do
		until umount "$dir" 2>/dev/null; do sleep 0.05; done
	done
	rm -r $top
	exit
fi

drives=$2
daemons=$((drives < 4 ? drives : 4))
common=$'WORKING_USER = root\nWORKING_GROUP = root'
mkdir -p $top/mnt

# background starts a daemon, and notes it for stop.
background() {
	setsid "$@" </dev/null &>/dev/null &
	echo $! >>$top/pids
}

format() {
	mkdir "$top/drive$1"
	mkfs.xfs -q -f -K -m reflink=0,rmapbt=0,finobt=0,inobtcount=0 -l size=64m "/run/drives/spare$1"
	mount -o noatime "/run/drives/spare$1" "$top/drive$1"
	mkdir "$top/drive$1/"{chunks,master,chunkserver}
}

master() {
	printf 'MFSM NEW' >$top/drive1/master/metadata.mfs
	echo '* / rw,admin,maproot=0:0' >$top/exports
	printf '%s\n' "$common" "DATA_PATH = $top/drive1/master" "EXPORTS_FILENAME = $top/exports" 'TOPOLOGY_FILENAME = /dev/null' >$top/master.cfg
	background mfsmaster -f -c $top/master.cfg start
}

listening() { until (: <>/dev/tcp/$address/9420) 2>/dev/null; do sleep 0.01; done; }

chunkserver() {
	for ((drive = $1; drive <= drives; drive += daemons)); do
		{ format $drive && if ((drive == 1)); then master; fi; } &
		echo "$top/drive$drive/chunks" >>"$top/drives$1"
	done
	wait
	printf '%s\n' "$common" "DATA_PATH = $top/drive$1/chunkserver" "HDD_CONF_FILENAME = $top/drives$1" "MASTER_HOST = $address" \
		'MASTER_RECONNECTION_DELAY = 1' "CSSERV_LISTEN_PORT = $((9500 + $1))" >"$top/chunkserver$1.cfg"
	listening
	background mfschunkserver -f -c "$top/chunkserver$1.cfg" start
}

for ((daemon = 1; daemon <= daemons; daemon++)); do
	chunkserver $daemon &
done
wait
background mfsmount $top/mnt -f -H $address
# It is ready when it has the room of every drive, each of which has more than 31 GiB.
until mountpoint -q $top/mnt && (($(stat -f -c '%b * %S >> 30' $top/mnt) >= 31 * drives)); do sleep 0.01; done
install -d -o alice $top/mnt/global
