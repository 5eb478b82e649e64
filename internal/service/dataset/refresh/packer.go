package refresh

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
)

const (
	// packsAtOnce is how many one host writes. A node needs a device for each pack, so they are few.
	packsAtOnce = 2
	// largestPack is far below what 32-bit block numbers address.
	largestPack = 4 << 40
)

// A packer appends to packs that no other host writes. So a host that is given up can spoil nothing that it has reported.
type packer struct {
	store  store.Store
	verify bool
	turns  chan struct{}

	mu sync.Mutex
	// idle holds the packs that are open. Each has one writer at a time, who thus hears of its own failures.
	idle []*pack
}

type pack struct {
	*os.File
	size int64
}

func newPacker(s store.Store, verify bool) *packer {
	return &packer{store: s, verify: verify, turns: make(chan struct{}, packsAtOnce)}
}

// append stores whole blocks, flushed, and returns where the first lies.
func (p *packer) append(data []byte) (name string, at uint32, _ error) {
	if len(data) == 0 {
		return "", 0, nil
	}
	p.turns <- struct{}{}
	defer func() { <-p.turns }()
	to, err := p.take()
	if err != nil {
		return "", 0, fmt.Errorf("start a pack: %w", err)
	}
	if err := p.write(to, data); err != nil {
		to.Close()
		return "", 0, fmt.Errorf("write a pack: %w", err)
	}
	at = uint32(to.size / catalog.BlockSize)
	to.size += int64(len(data))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, to)
	return filepath.Base(to.Name()), at, nil
}

func (p *packer) take() (*pack, error) {
	p.mu.Lock()
	if i := slices.IndexFunc(p.idle, func(idle *pack) bool { return idle.size < largestPack }); i >= 0 {
		defer p.mu.Unlock()
		found := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return found, nil
	}
	p.mu.Unlock()
	file, err := p.store.CreatePack()
	return &pack{File: file}, err
}

func (p *packer) write(to *pack, data []byte) error {
	if _, err := to.WriteAt(data, to.size); err != nil {
		return errors.Unwrap(err)
	}
	if err := to.Sync(); err != nil {
		return errors.Unwrap(err)
	}
	if !p.verify {
		return nil
	}
	_ = unix.Fadvise(int(to.Fd()), to.size, int64(len(data)), unix.FADV_DONTNEED) // without it, the check is only weaker
	back := make([]byte, len(data))
	if _, err := to.ReadAt(back, to.size); err != nil {
		return err
	}
	if !bytes.Equal(back, data) {
		return outage.Wrap(errors.New("it reads back with other contents"))
	}
	return nil
}

// close leaves the packs that are not being written. Later data goes into new ones.
func (p *packer) close() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, pack := range idle {
		pack.Close() // all of it is flushed
	}
}
