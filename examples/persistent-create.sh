#!/bin/sh
# Makes a buffer that outlives this job, and fills it from ./input.
#BB create_persistent name=reference capacity=1GiB access=striped type=scratch
#DW persistentdw name=reference
#DW stage_in type=directory source="%d/input" destination=$DW_PERSISTENT_STRIPED_reference

ls "${DW_PERSISTENT_STRIPED_reference:?}"
