package store

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
)

func TestAFatalLineOfEtcdBecomesAnError(t *testing.T) {
	t.Parallel()
	died := make(chan error, 1)
	dir := t.TempDir()
	s, _, err := Embedded{Dir: dir, Died: func(err error) { died <- err }}.Start(t.Context())
	must(t, err)
	server := s.space.disk.server
	defer server.Stop()
	go server.Logger().Fatal("failed to commit tx", zap.Error(&os.PathError{Op: "write", Path: "db", Err: syscall.ENOSPC}))
	got := (<-died).Error()
	if !strings.Contains(got, "failed to commit tx") || !strings.Contains(got, dir+" is full; free") {
		t.Errorf("got %s", got)
	}
}
