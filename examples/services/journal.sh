#!/bin/bash
# Writes its log to flash. "tail -f ~/logs/run.log" follows it from a login node.
#DW jobdw capacity=1GiB
#DW journal source=$DW_JOB_STRIPED/logs destination=$HOME/logs interval=2s
for step in 1 2 3 4 5; do
	echo "step $step" >>"$DW_JOB_STRIPED/logs/run.log"
	sleep 1
done
