-- Calls one hook of burst_buffer.lua as a version of Slurm does, and judges the
-- result by that version's rules. Usage: slurmctld.lua SCRIPT VERSION HOOK ARG...
-- An argument "job_info:NODES" stands for that table.
local script, version, hook = arg[1], tonumber(arg[2]), arg[3]

local slurm = { SUCCESS = 0, ERROR = -1 }
if version >= 23.02 and version <= 24.05 then
    slurm.job_info_to_string = tostring
end
if version >= 24.05 then
    slurm.SLURM_BB_BUSY = "BUSY"
end
_G.slurm = slurm
dofile(script)

local function arguments(i)
    if arg[i] then
        local nodes = arg[i]:match("^job_info:(.*)")
        return nodes and { nodes = nodes ~= "" and nodes or nil } or arg[i], arguments(i + 1)
    end
end

local function finish(...)
    local status, text = ...
    assert(status == slurm.SUCCESS or status == slurm.ERROR, "the status is neither SUCCESS nor ERROR")
    assert(select("#", ...) == 1 or type(text) == "string", "the second value is not a string")
    io.stdout:write(text or "")
    os.exit(status == slurm.SUCCESS and 0 or 3)
end

finish(_G["slurm_bb_" .. hook](arguments(4)))
