#!/bin/bash
# Clones and builds ~/project/upstream on flash, with no staging lines.
#DW jobdw type=cache pfs=$HOME/project capacity=1GiB
set -e
cd "$DW_JOB_STRIPED_CACHE"
git clone --quiet upstream build
make -C build
