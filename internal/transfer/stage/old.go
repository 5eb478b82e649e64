package stage

import (
	"maps"

	"dataaccelerator/internal/transfer/mover"
)

func (t *task) post() *mover.Peers { return t.peers() }

func respelling(roots map[string]string) func(string) string {
	j := Job{Roots: maps.Clone(roots)}
	j.resolveRoots()
	return newRespelling(j)
}
