package stage

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const queuedLetters = 1024

// readLetters never waits for the mover, so that it always sees the end of its input.
func (t *task) readLetters(in *json.Decoder) {
	for {
		var letter model.PeerMessage
		if in.Decode(&letter) != nil {
			return
		}
		if letter.Rate > 0 {
			t.rate.Store(int64(letter.Rate))
			continue
		}
		select {
		case t.inbox <- letter:
		default:
		}
	}
}

// post spells a path in a buffer as NAME:/rest, since each host mounts it in a place of its own.
func (t *task) post() *mover.Post {
	tops := t.tops()
	var mu sync.Mutex
	bounds := newBounds(t.Job)
	return &mover.Post{
		Helpers: t.Helpers, Inbox: t.inbox, Send: func(letter model.PeerMessage) { t.outbox <- letter },
		Export: func(path string) string {
			for name, top := range tops {
				if files.Within(path, filepath.Clean(top)) {
					return name + ":" + strings.TrimPrefix(path, top)
				}
			}
			return path
		},
		Import: func(path string) (string, error) {
			if filepath.IsAbs(path) {
				mu.Lock()
				defer mu.Unlock()
				return path, bounds.checkCentral(path)
			}
			name, rest, _ := strings.Cut(path, ":")
			if tops[name] == "" {
				return "", errors.New("the buffer is not mounted here")
			}
			return tops[name] + rest, nil
		},
	}
}
