#!/bin/bash
# Gives each node swap and a raw device. Slurm needs --nodes beside swap.
#SBATCH --nodes=2
#DW jobdw capacity=1GiB access_mode=striped,block block_size=32MiB
#DW swap 64MiB
set -e
srun cat /proc/swaps
srun cmp --bytes=32M /dev/zero "$DW_JOB_BLOCK"
srun dd if=/dev/urandom of="$DW_JOB_BLOCK" bs=1M count=32 oflag=direct
