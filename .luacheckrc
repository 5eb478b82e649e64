-- Debian's Slurm embeds Lua 5.1; other builds embed up to 5.4.
std = "min"

files["packaging/burst_buffer.lua"] = {
    read_globals = { "slurm" },
    -- Slurm finds its hooks among the globals, and fixes their arguments.
    ignore = { "11[12]/slurm_bb_.*", "212/_.*" },
}

files["packaging/job_submit.lua"] = {
    read_globals = { "slurm" },
}
