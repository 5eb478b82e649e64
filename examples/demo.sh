#!/bin/sh
# Runs checksum.sh twice on a real tree, with a daemon of its own and without root.
# Usage: demo.sh BIN_DIR TREE
set -eu

bin=$(cd "${1:?give the directory that holds dacctl and dacd}" && pwd)
tree=$(cd "${2:?give a directory to stage in}" && pwd)
examples=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
daemon=

clean_up() {
	if [ -n "$daemon" ]; then
		kill "$daemon" 2>/dev/null || true
		wait "$daemon" || true
	fi
	chmod -R u+rwx "$work/state" 2>/dev/null || true
	rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

cd "$work"
ln -s "$tree" input
cp "$examples/checksum.sh" job.sh

echo "== Starting a daemon in $work/state"
export DAC_SOCKET="$work/state/dacd.sock"
"$bin/dacd" --standalone "$work/state" --capacity 100GiB >dacd.log 2>&1 &
daemon=$!
until "$bin/dacctl" ls >/dev/null 2>&1; do # each try waits for up to 2 s
	if ! kill -0 "$daemon" 2>/dev/null; then
		cat dacd.log >&2
		exit 1
	fi
done

printf '\n== The job, whose input is %s\n' "$tree"
grep '^#DW' job.sh

printf '\n== dacctl run job.sh\n'
"$bin/dacctl" run job.sh

printf '\n== dacctl run job.sh, again: its data set is there already\n'
rm -r results
"$bin/dacctl" run job.sh

printf '\n== dacctl ls --all; dacctl dataset ls\n'
"$bin/dacctl" ls --all
"$bin/dacctl" dataset ls

printf '\n== Comparing the results with the original tree\n'
(cd "$tree" && find . -type f -exec cksum {} +) | sort >expected
sort results/checksums | cmp - expected
echo "All $(($(wc -l <expected))) checksums match."
