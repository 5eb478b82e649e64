#!/bin/bash
# Goes on from its newest checkpoint when it is requeued or submitted again.
#DW jobdw capacity=1GiB
#DW checkpoint source=$DW_JOB_STRIPED/ckpt destination=$HOME/checkpoints keep=2
#DW stage_out type=file source=$DW_JOB_STRIPED/state destination=$HOME/final-state
set -e
cd "$DW_JOB_STRIPED"

step=0
echo seed >state
for saved in ckpt/*/; do
	[[ -d $saved ]] || break
	step=$(<"$saved/step")
	cp "$saved/state" state
done
echo "starting after step $step"

while ((++step <= 8)); do
	state=$(sha256sum <state)
	echo "$state" >state
	sleep 1
	mkdir "ckpt/step-$step"
	cp state "ckpt/step-$step/"
	echo "$step" >"ckpt/step-$step/step"
	dacctl checkpoint commit "step-$step" # or: touch ckpt/step-$step/COMPLETE
done
