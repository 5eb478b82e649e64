package state_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the expected output of the scripts in testdata")

const separator = "----"

// A block is one paragraph of a script: comments and commands, and then the output that they must have.
type block struct {
	line     int
	input    []string
	expected string
}

func readScript(t *testing.T, file string) (blocks []block) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	line := 1
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		input, expected, _ := strings.Cut(paragraph, "\n"+separator)
		blocks = append(blocks, block{line, strings.Split(input, "\n"), strings.TrimPrefix(expected, "\n")})
		line += strings.Count(paragraph, "\n") + 2
	}
	return blocks
}

// A scriptFailer says at which command a script has failed.
type scriptFailer struct {
	t     *testing.T
	place string
}

func (f *scriptFailer) Fatalf(format string, args ...any) {
	f.t.Fatalf("%s: %s", f.place, fmt.Sprintf(format, args...))
}

// play runs a script, with the world at rest after each command, and returns each block's output.
func play(t *testing.T, file string, blocks []block, prepare func(*world)) (w *world, outputs []string) {
	failer := &scriptFailer{t: t}
	w = newWorld(failer)
	prepare(w)
	t.Cleanup(func() {
		if t.Failed() && testing.Verbose() {
			t.Logf("the output so far:\n%s", strings.Join(outputs, "\n"))
		}
	})
	for _, b := range blocks {
		for i, command := range b.input {
			if !strings.HasPrefix(command, "#") {
				failer.place = fmt.Sprintf("%s:%d", file, b.line+i)
				w.do(command)
			}
		}
		outputs = append(outputs, w.takeOutput())
	}
	failer.place = "after the end of " + file
	return w, outputs
}

func TestScripts(t *testing.T) {
	top, _ := filepath.Glob("testdata/*.txt")
	below, _ := filepath.Glob("testdata/*/*.txt")
	if len(top) == 0 {
		t.Fatal("testdata has no scripts")
	}
	for _, file := range append(top, below...) {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(file, "testdata/"), ".txt"), func(t *testing.T) {
			t.Parallel()
			blocks := readScript(t, file)
			w, outputs := play(t, file, blocks, func(w *world) { w.withTwin = true })
			if *update {
				rewriteScript(t, file, blocks, outputs)
			}
			for i, b := range blocks {
				if diff := cmp.Diff(b.expected, outputs[i]); diff != "" && !*update {
					t.Errorf("%s:%d: the output differs (-expected +got); if it is right, run with -update:\n%s", file, b.line, diff)
				}
			}
			w.probe()
			w.windDown()
		})
	}
}

func rewriteScript(t *testing.T, file string, blocks []block, outputs []string) {
	var paragraphs []string
	for i, b := range blocks {
		paragraph := strings.Join(b.input, "\n")
		if outputs[i] != "" {
			paragraph += "\n" + separator + "\n" + outputs[i]
		}
		paragraphs = append(paragraphs, paragraph)
	}
	if err := os.WriteFile(file, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}
