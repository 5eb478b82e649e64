-- The Data Accelerator's script for Slurm's burst_buffer/lua plugin, 22.05 and
-- later. Put it beside slurm.conf, with Directive=DW in burst_buffer.conf.
-- Each hook hands its arguments to dacctl, which does the work.

local DACCTL = "/usr/local/bin/dacctl"

-- Slurm puts no time limit on the hooks that run inside slurmctld.
local BLOCKING_SECONDS = 10

local function quote(word)
    return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

local function command(hook, ...)
    local words = { quote(DACCTL), "--lua", hook }
    for _, word in ipairs({ ... }) do
        words[#words + 1] = quote(word)
    end
    return table.concat(words, " ")
end

-- run returns a hook's result. Slurm takes a second value of nil for a failure,
-- misreads a trailing newline, and mixes anything printed into the result.
local function run(line)
    -- Lua 5.1 cannot tell a child's exit status, so the shell prints it last.
    local pipe, problem = io.popen("exec </dev/null 2>&1; " .. line .. [[; printf '\n%d' "$?"]])
    if not pipe then
        return slurm.ERROR, "cannot start " .. DACCTL .. ": " .. tostring(problem)
    end
    local output = pipe:read("*a") or ""
    pipe:close()

    local text, status = output:match("^(.*)\n(%d+)$")
    text = (text or output):match("^.*%S") or ""
    if status ~= "0" then
        return slurm.ERROR, text ~= "" and text or DACCTL .. " was killed or ran out of time"
    end
    if text == "" then
        return slurm.SUCCESS
    end
    return slurm.SUCCESS, text
end

local function call(...)
    return run(command(...))
end

local function call_briefly(...)
    return run("timeout --signal=KILL " .. BLOCKING_SECONDS .. " " .. command(...))
end

-- Slurm passes job_info from 23.02. Without it, dacctl asks squeue if it must.
local function field(job_info, name)
    return job_info and job_info[name] or ""
end

function slurm_bb_pools()
    return call_briefly("pools")
end

function slurm_bb_job_process(script)
    return call_briefly("job_process", "--job", script)
end

-- Slurm's pool and size are left out: they include create_persistent lines.
function slurm_bb_setup(id, uid, gid, _pool, _bytes, script, job_info)
    return call("setup", "--token", id, "--user", uid, "--groupid", gid, "--job", script,
        "--nodes", field(job_info, "sched_nodes"))
end

function slurm_bb_data_in(id)
    return call("data_in", "--token", id)
end

function slurm_bb_real_size(id)
    return call("real_size", "--token", id)
end

function slurm_bb_paths(id, script, path_file)
    return call_briefly("paths", "--token", id, "--job", script, "--pathfile", path_file)
end

function slurm_bb_pre_run(id, _script, _uid, _gid, job_info)
    return call("pre_run", "--token", id, "--nodes", field(job_info, "nodes"))
end

function slurm_bb_post_run(id)
    return call("post_run", "--token", id)
end

function slurm_bb_data_out(id)
    return call("data_out", "--token", id)
end

function slurm_bb_job_teardown(id, _script, hurry)
    if tostring(hurry) == "true" then
        return call("teardown", "--token", id, "--hurry")
    end
    return call("teardown", "--token", id)
end

-- From 24.05 slurmctld needs these two. Staging has ended by the time it asks.
function slurm_bb_test_data_in()
    return slurm.SUCCESS
end

function slurm_bb_test_data_out()
    return slurm.SUCCESS
end

-- From 23.02 the caller's uid and gid come first. The words cannot tell which
-- version this is, since any user chooses them.
function slurm_bb_get_status(...)
    local first = (slurm.SLURM_BB_BUSY or slurm.job_info_to_string) and 3 or 1
    return call("get_status", select(first, ...))
end
