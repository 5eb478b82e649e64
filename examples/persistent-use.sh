#!/bin/sh
# Searches the buffer that persistent-create.sh made for the word given as an
# argument, and stages the matches out as ./matches.
#DW jobdw capacity=1GiB access_mode=striped type=scratch
#DW persistentdw name=reference
#DW stage_out type=file source=$DW_JOB_STRIPED/matches destination="%d/matches"
set -eu

cd "${DW_PERSISTENT_STRIPED_reference:?}"
grep -r -e "${1:?give a word to search for}" . >"${DW_JOB_STRIPED}matches"
