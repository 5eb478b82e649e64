package checkpoint

// Variable holds the directory of a job's checkpoints.
const Variable = "DW_JOB_CHECKPOINTS"
