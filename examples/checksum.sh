#!/bin/sh
# Reads every file of ./input, and stages the results out to ./results. The input is a
# data set, so a second run fetches only what has changed.
# %d is the directory that the job is submitted from.
#DW jobdw capacity=10GiB access_mode=striped type=scratch
#DW stage_in  type=dataset   source="%d/input" destination=$DW_JOB_STRIPED/input
#DW stage_out type=directory source=$DW_JOB_STRIPED/results destination="%d/results"
set -eu

results=${DW_JOB_STRIPED}results
mkdir "$results"
cd "${DW_JOB_STRIPED}input"
find . -type f -exec cksum {} + >"$results/checksums"
find . -type f -exec cat {} + >"$results/everything"
echo "read $(($(wc -l <"$results/checksums"))) files in $PWD"
