package moosefs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/daemons"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/supervise"
)

// listenLimit bounds the start of a daemon that has nothing to load.
const listenLimit = time.Minute

func (p part) masterFile(name string) string { return filepath.Join(p.dir, masterName, name) }
func (p part) metadataDir() string           { return filepath.Join(p.sliceDir(0), "metadata") }
func (p part) chunkDir(index int) string     { return filepath.Join(p.sliceDir(index), "chunks") }

func (p part) chunkserverDir(c chunkserver) string {
	return filepath.Join(p.sliceDir(c.indexes[0]), "chunkserver")
}

func (p part) chunkserverFiles(c chunkserver) (settings, drives string) {
	dir := filepath.Join(p.dir, chunkserverPrefix+strconv.Itoa(c.indexes[0]))
	return filepath.Join(dir, "chunkserver.cfg"), filepath.Join(dir, "drives.cfg")
}

func chunkserverArguments(settings string) []string { return []string{"-f", "-c", settings, "start"} }

// startChunkserver brings up a chunkserver, its slices, and the master if it lives on one of them.
func (p part) startChunkserver(ctx context.Context, c chunkserver) error {
	for _, i := range c.indexes {
		if err := p.fileSystem(i).Mount(ctx); err != nil {
			return fmt.Errorf("slice %d, on drive %s: %w", i, p.Slices[i].Drive, err)
		}
		if err := os.MkdirAll(p.chunkDir(i), 0o700); err != nil {
			return err
		}
		if i == 0 {
			if err := p.startMaster(ctx); err != nil {
				return err
			}
		}
	}
	settings, drives := p.chunkserverFiles(c)
	dir := filepath.Dir(settings)
	data := p.chunkserverDir(c)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(data, 0o700)); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(drives, p.driveList(c)); err != nil {
		return err
	}
	if err := daemons.Configure(ctx, settings, p.chunkserverSettings(c, data, drives)); err != nil {
		return err
	}
	return keep(ctx, mfschunkserver, dir, c.NUMA, c.address(), listenLimit, chunkserverArguments(settings)...)
}

// masterConfig is given to the master as a relative path, and so names two files:
// closedSettings where it starts, and openSettings in its data directory, where it then moves.
const masterConfig = "master.cfg"

// masterArguments has -a, with which the master replays its change log after a crash.
var masterArguments = []string{"-f", "-a", "-c", masterConfig, "start"}

const emptyMetadata = "MFSM NEW"

func (p part) startMaster(ctx context.Context) error {
	dir := p.masterFile("")
	limit := startLimit
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if p.Made == 0 {
		limit = listenLimit
		if err := p.seedMetadata(); err != nil {
			return err
		}
	}
	if _, err := backend.WritePrivate(p.masterFile("exports.cfg"), p.exports()); err != nil {
		return err
	}
	if err := daemons.Configure(ctx, p.masterFile(masterConfig), p.closedSettings()); err != nil {
		return err
	}
	// The monitor normally repairs the change log, but it cannot while we hold the volume's lock.
	starting, started := context.WithCancel(ctx)
	var repairs sync.WaitGroup
	defer repairs.Wait()
	defer started()
	repairs.Go(func() {
		for wait.Sleep(starting, urgentPollEvery); starting.Err() == nil; wait.Sleep(starting, urgentPollEvery) {
			_ = p.repairChangeLog() // keep reports a master that stays down
		}
	})
	return keep(ctx, mfsmaster, dir, p.Slices[0].NUMA, masterAddress(p.Volume, chunkserverPort), limit, masterArguments...)
}

// seedMetadata makes the metadata of an empty file system, all at once or not at all.
func (p part) seedMetadata() error {
	if _, err := os.Stat(p.metadataDir()); err == nil {
		return nil
	}
	draft := p.metadataDir() + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(filepath.Join(draft, "metadata.mfs"), emptyMetadata); err != nil {
		return err
	}
	return os.Rename(draft, p.metadataDir())
}

// openMaster lets clients in, and holds back the spare room of all present slices.
// To refuse users' writes, it holds back all room.
func (p part) openMaster(ctx context.Context, refuse bool) error {
	reserve := p.reserve()
	if refuse {
		reserve = allRoom
	}
	path := filepath.Join(p.metadataDir(), masterConfig)
	if _, err := backend.WritePrivate(path, p.openSettings(reserve)); err != nil {
		return err
	}
	return p.host.Shell().Do(ctx, mfsmaster.With("-c", path, "reload"))
}

// keep starts or adopts a daemon, and waits until it listens.
func keep(ctx context.Context, daemon backend.Program, dir string, zone *int, address string, limit time.Duration, args ...string) error {
	path, err := daemon.Path()
	if err != nil {
		return err
	}
	if err := supervise.Keep(ctx, supervise.Program{Dir: dir, Path: path, Args: args, NUMA: zone}); err != nil {
		return err
	}
	err = wait.Retry(ctx, limit, func() error {
		conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp4", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("%s does not listen: %w; its log ends: %s", daemon.Name, err, supervise.LogTail(dir))
	}
	return nil
}
