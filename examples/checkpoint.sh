#!/bin/sh
# Counts until it is stopped, by Ctrl-C, scancel or its time limit. It then
# writes a checkpoint, which is staged out as ./checkpoint.JOBID.
#DW jobdw capacity=1GiB access_mode=striped type=scratch
#DW stage_out type=file source=$DW_JOB_STRIPED/checkpoint destination="%d/checkpoint.%j"

step=0
trap 'echo "$step" >"${DW_JOB_STRIPED}checkpoint"; exit 0' TERM
while :; do
	step=$((step + 1))
	echo "step $step"
	sleep 1
done
