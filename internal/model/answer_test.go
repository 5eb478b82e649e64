package model

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// detachedFromMany returns a step that 10,000 nodes have answered alike, the last by name first. One more has succeeded.
func detachedFromMany(o Outcome) (_ *Step, nodes []string) {
	var answers []Answer
	for i := 9999; i >= 0; i-- {
		node := fmt.Sprintf("compute-node-%05d", i)
		nodes = append(nodes, node)
		answers = append(answers, Answer{node, o})
	}
	b, now := new(Buffer), time.Unix(1e9, 0)
	b.begin(Detach, Detaching, append(nodes, "clean"), now)
	b.RecordAll(Detach, 1, append(answers, Answer{Host: "clean"}), now)
	return b.Steps[Detach], nodes
}

func TestAReasonNamesOnlySomeOfThousandsOfLingeringNodes(t *testing.T) {
	step, nodes := detachedFromMany(Outcome{Lingering: true})
	if text := step.Lingerers(); !strings.HasSuffix(text, "compute-node-09900, and 9900 more") {
		t.Errorf("the text has %d bytes: %s", len(text), Clip(text, 200))
	}
	if len(step.Lingering) != len(nodes) {
		t.Errorf("a retry would look on %d of the %d nodes", len(step.Lingering), len(nodes))
	}
}

func TestEachOfThousandsOfFailedNodesIsFound(t *testing.T) {
	step, nodes := detachedFromMany(Outcome{Error: "target is busy"})
	for _, node := range nodes {
		if !step.FailedOn(node) {
			t.Fatalf("the failure of %s is not found", node)
		}
	}
	if step.FailedOn("clean") {
		t.Error("the node that succeeded is blamed")
	}
}
