package slurm

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
)

func TestHandles(t *testing.T) {
	for line, want := range map[string]bool{
		"--function pools": true, "--function=pools": true, "--function": true, "--function nonsense": true,
		"setup -t 1": true, "show_sessions": true, "--lua pools": true,
		"": false, "pools": false, "ls": false, "run job.sh --function setup": false, "--functional": false,
	} {
		if got := Handles(strings.Fields(line)); got != want {
			t.Errorf("Handles(%q) = %v", line, got)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	s := newSite(t)
	for line, want := range map[string]string{
		"--function":                            "use one of create_persistent, data_in",
		"--function generate_ansible":           "dacctl plan NAME",
		"--function teardown":                   "--token is missing; usage: dacctl --function teardown --token TOKEN [--job JOB] [--hurry]",
		"teardown --token=":                     "--token is missing",
		"teardown -t 1 --hurry false":           `"false" is not a flag`,
		"data_in -t 1 --hurry":                  "not defined: -hurry",
		"setup -t 1 -j s -g 6 -C p:1":           "--user is missing",
		"setup -t 1 -j s -u alice -g 6 -C p:1":  "numeric id",
		"setup -t 1 -j s -u 5 -g 4294967295":    "numeric id",
		"setup -t 1 -j s -u 5 -g 6 -C 10GiB":    "POOL:SIZE",
		"setup -t 1 -j s -u 5 -g 6 -C p:2N":     `"2N" is not a size`,
		"setup -t name -j s -u 5 -g 6 -C p:1GB": "not a job id",
	} {
		s.fails(line, exit.Usage, want)
	}
}

func TestFileNameCannotExcuseAFailure(t *testing.T) {
	s := newSite(t)
	answer(s, api.StageOut, api.Status{}, api.Failed("open /out/No matching session: denied\nand \x1b[2J more"))
	s.start()
	s.fails("data_out -t 1", exit.Failed, `dacctl: open /out/No\x20matching session: denied; and \x1b[2J more`)
}

func FuzzFailureText(f *testing.F) {
	for _, seed := range []string{
		"No matching session", "token not foundtoken not found", "job_file_valid True", "invalid function",
		"alpha was not created", `{"error":"x"}`, "null", "a\r\nb\x00\xff\u202e", strings.Repeat("é", maxFailureBytes),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		text := failureText("create_persistent", message)
		for _, magic := range []string{"No matching session", "token not found", "created"} {
			if strings.Contains(text, magic) {
				t.Errorf("%q holds %q", text, magic)
			}
		}
		unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
		if !strings.HasPrefix(text, "dacctl: ") || !utf8.ValidString(text) || strings.ContainsFunc(text, unprintable) {
			t.Errorf("%q is not one line of plain text", text)
		}
		if len(text) > 3*maxFailureBytes/2 {
			t.Errorf("the text has %d bytes", len(text))
		}
	})
}
