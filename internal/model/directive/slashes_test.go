package directive

import "testing"

func TestRsyncSlashes(t *testing.T) {
	for source, want := range map[string]string{
		"/data/run": "in/run", "/data/run/": "in", "/data/run/.": "in", "/data/run/..": "in", "/": "in", "~": "in/ada", "$HOME/": "in",
	} {
		script := job + "#DW stage_in type=directory destination=$DW_JOB_STRIPED/in source=" + source
		if got := accept(t, script, Context{User: "ada", Home: "/home/ada", RsyncSlashes: true}).Request.StageIn[0].Buffer.Path; got != want {
			t.Errorf("%s goes to %s, want %s", source, got, want)
		}
	}
	for source, want := range map[string]string{"": "/out/global", "/": "/out", "/a/b": "/out/b", "/a/b/": "/out"} {
		script := job + "#DW stage_out type=directory destination=/out/ source=$DW_JOB_STRIPED" + source
		if got := accept(t, script, Context{RsyncSlashes: true}).Request.StageOut[0].Central; got != want {
			t.Errorf("the buffer's %q goes to %s, want %s", source, got, want)
		}
	}
}
