#!/bin/bash
# The first process of a test cluster's namespaces. It gives them users, a
# network and directories of their own. When its input ends, all of it vanishes.
set -euo pipefail
binaries=$1
if (($$ != 1)); then
	echo "only the tests may run this, in namespaces that they have made" >&2
	exit 1
fi
umask 022

mount -t proc proc /proc
# The sources may lie under a directory that is about to be hidden.
exec 3<"$binaries"
mount -t tmpfs -o mode=755 tmpfs /mnt
mkdir /mnt/bin /mnt/etc
mount --no-canonicalize --bind /proc/$$/fd/3 /mnt/bin
for file in *.conf; do
	cat "$file" >"/mnt/etc/$file"
done
for directory in /home /run /var/lib; do
	mount -t tmpfs -o mode=755 tmpfs "$directory"
done
mount -t tmpfs tmpfs /tmp

cd /mnt/etc
echo "127.0.0.1 localhost ctl" >hosts
for account in root:0 slurm:61000 user:61001 other:61002; do
	name=${account%:*} id=${account#*:}
	echo "$name:x:$id:$id::/home/$name:/bin/bash" >>passwd
	echo "$name:x:$id:" >>group
	install -d -m 700 -o "$id" -g "$id" "/home/$name"
done
for file in hosts passwd group; do
	mount --bind "$file" "/etc/$file"
done

echo ctl >/proc/sys/kernel/hostname
ip link set lo up
# Slurm resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

install -d -o 61000 -g 61000 /var/lib/slurmctld
mkdir /var/lib/slurmd /run/munge
(umask 077 && head -c 128 /dev/urandom >munge.key)

echo ready
read -r _ || true
