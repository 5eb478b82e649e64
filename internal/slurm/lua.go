package slurm

import (
	"context"
	"fmt"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/directive"
)

// luaFlag starts the calls of packaging/burst_buffer.lua.
const luaFlag = "--lua"

// statusHook takes a user's words in place of flags.
const statusHook = "get_status"

var luaHooks = map[string]function{
	"pools":       {tool.pools, "", ""},
	"job_process": {tool.jobProcess, "job", ""},
	"setup":       {tool.setup, "token job user groupid", "nodes"},
	"data_in":     {tool.dataIn, "token", ""},
	"real_size":   {tool.luaRealSize, "token", ""},
	"paths":       {tool.paths, "token job pathfile", ""},
	"pre_run":     {tool.preRun, "token", "nodes"},
	"post_run":    {tool.postRun, "token", ""},
	"data_out":    {tool.dataOut, "token", ""},
	"teardown":    {tool.teardown, "token", "hurry"},
}

// luaRealSize prints plain bytes, or nothing: a failure would hold the job.
func (t tool) luaRealSize(ctx context.Context, a arguments) error {
	if capacity, err := t.capacity(ctx, a.token); err == nil && capacity > 0 {
		fmt.Fprintln(t.out, int64(capacity))
	}
	return nil
}

// changePersistent carries out a script's create_persistent and
// destroy_persistent lines, of which the Lua plugin knows nothing.
func (t tool) changePersistent(ctx context.Context, header []byte, uid uint32) error {
	parsed, err := directive.Parse(header, directive.Context{Substituted: true, Lua: true})
	if err != nil {
		return err
	}
	client := t.client(t.limits.restart)
	for _, c := range parsed.Request.Create {
		_, err := api.CreatePersistent.Call(ctx, client, api.CreateRequest{
			Name: c.Name, UID: uid, Pool: c.Pool, Capacity: c.Capacity, Lifetime: c.Lifetime, WholeDrives: c.WholeDrives(),
		})
		if err != nil {
			return fmt.Errorf("line %d: %w", c.Line, err)
		}
	}
	for _, d := range parsed.Request.Destroy {
		if err := destroyOwn(ctx, client, d.Name, uid); err != nil {
			return fmt.Errorf("line %d: %w", d.Line, err)
		}
	}
	return nil
}

// destroyOwn checks the owner itself, since the daemon lets Slurm's user destroy any buffer.
func destroyOwn(ctx context.Context, client *api.Client, name string, uid uint32) error {
	status, err := api.Show.Call(ctx, client, api.Named{Name: name})
	switch {
	case api.IsNotFound(err) || status.Phase == buffer.Erasing || status.Phase == buffer.Released:
		return nil
	case err != nil:
		return err
	case status.Owner.UID != uid:
		return fmt.Errorf("the persistent buffer %q belongs to another user", name)
	}
	// The unique name spares a buffer that has taken the name meanwhile.
	_, err = api.DestroyPersistent.Call(ctx, client, api.Named{Name: status.UniqueName})
	return err
}
