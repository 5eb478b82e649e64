#!/usr/bin/env bash
# Usage: in-debian.sh SUITE ROOT COMMAND...
# Runs a command in this checkout, within a Debian that has Slurm and the lab's programs, and this machine's Go.
# debootstrap makes ROOT at the first use; MIRROR chooses its source. Needs root.
set -euo pipefail
suite=$1 root=$(realpath -m "$2")
shift 2
cd "$(dirname "$0")/.."

if [[ ! -e $root ]]; then
	mkdir -p "$root.new"
	packages=slurmctld,slurmd,slurm-client,munge,iproute2,nftables,procps,xfsprogs,fuse3,moosefs-master,moosefs-chunkserver,moosefs-client
	unshare --mount debootstrap --variant=minbase --include="$packages" "$suite" "$root.new" ${MIRROR:+"$MIRROR"}
	mv "$root.new" "$root"
elif [[ $(stat -c %u "$root") != 0 ]] || ! grep -qsx "VERSION_CODENAME=$suite" "$root/usr/lib/os-release"; then
	echo "$root is not root's own Debian $suite; name a new directory" >&2
	exit 1
fi

# A lab changes its own root, which the kernel refuses under chroot(2). So this pivots.
enter() {
	set -euo pipefail
	local root=$1 checkout=$PWD dir
	shift
	mount --bind "$root" "$root"
	for dir in /dev /proc /sys "$checkout" $(go env GOROOT GOMODCACHE GOCACHE); do
		mkdir -p "$dir" "$root$dir"
		mount --rbind "$dir" "$root$dir"
	done
	PATH=$(go env GOROOT)/bin:/usr/sbin:/usr/bin
	cd "$root"
	pivot_root . .
	umount --lazy .
	cd "$checkout"
	exec "$@"
}
export -f enter
go mod download
exec unshare --mount --propagation private bash -c 'enter "$@"' enter "$root" "$@"
