#!/bin/bash
# Works on one part of ~/parts while the next is fetched and the last is saved.
#DW jobdw capacity=1GiB
set -e
cd "$DW_JOB_STRIPED"

fetching=$(dacctl stage in ~/parts/1 1)
for part in 1 2 3; do
	dacctl stage wait "$fetching"
	((part == 3)) || fetching=$(dacctl stage in ~/parts/$((part + 1)) $((part + 1)))
	sort "$part" | tee -a all >"$part.sorted"
	dacctl stage out "$part.sorted" ~/sorted/
done
dacctl stage out --at-end all ~/sorted/
