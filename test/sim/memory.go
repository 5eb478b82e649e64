package sim

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// A nodeMemory stands for a compute node's own disk and its table of mounts. Real nodes each have a
// kernel for those, where thousands of simulated ones would queue for this machine's.
type nodeMemory struct {
	mu sync.Mutex
	// notes holds the agent's by token, and mounts the mount points.
	notes  map[string][]byte
	mounts map[string]bool
}

func newNodeMemory() *nodeMemory {
	return &nodeMemory{notes: map[string][]byte{}, mounts: map[string]bool{}}
}

func (n *nodeMemory) Write(token string, note []byte) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notes[token] = note
	return nil
}

func (n *nodeMemory) Read(token string) ([]byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	note, found := n.notes[token]
	if !found {
		return nil, fs.ErrNotExist
	}
	return note, nil
}

func (n *nodeMemory) Remove(token string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.notes, token)
	return nil
}

func (n *nodeMemory) Tokens() ([]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.notes)), nil
}

func (n *nodeMemory) mount(path string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.mounts[path] = true
}

func (n *nodeMemory) unmount(path string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.mounts, path)
}

func (n *nodeMemory) leftovers(host string) (left []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for token := range n.notes {
		left = append(left, host+" has the note of job "+token)
	}
	for path := range n.mounts {
		left = append(left, host+" has the mount "+path)
	}
	return left
}
