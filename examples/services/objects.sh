#!/bin/bash
# Reads a staged file as an object, and stages out an object as a file.
#DW jobdw capacity=1GiB access_mode=object
#DW stage_in type=directory source=$HOME/parts destination=$DW_JOB_STRIPED/parts
#DW stage_out type=directory source=$DW_JOB_STRIPED/results destination=$HOME/results
set -eo pipefail
export RCLONE_S3_PROVIDER=Other RCLONE_S3_ENV_AUTH=true RCLONE_S3_ENDPOINT=$AWS_ENDPOINT_URL RCLONE_S3_NO_CHECK_BUCKET=true

rclone cat ":s3:$DW_JOB_BUCKET/parts/1" | sort | rclone rcat ":s3:$DW_JOB_BUCKET/results/1.sorted"
