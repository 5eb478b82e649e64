package moosefs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"dataaccelerator/internal/supervise"
)

// listenLimit bounds the start of a daemon that has nothing to load.
const listenLimit = time.Minute

func (p part) masterFile(name string) string { return filepath.Join(p.dir, masterName, name) }
func (p part) metadataDir() string           { return filepath.Join(p.sliceDir(0), "metadata") }
func (p part) chunkDir(index int) string     { return filepath.Join(p.sliceDir(index), "chunks") }

// startChunkserver brings up a chunkserver, its slices, and the master if it lives on one of them.
func (p part) startChunkserver(ctx context.Context, c chunkserver) error {
	for _, i := range c.indexes {
		if err := p.mountSlice(ctx, i); err != nil {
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
	dir := filepath.Join(p.dir, chunkserverPrefix+strconv.Itoa(c.indexes[0]))
	settings, drives := filepath.Join(dir, "chunkserver.cfg"), filepath.Join(dir, "drives.cfg")
	data := filepath.Join(p.sliceDir(c.indexes[0]), "chunkserver")
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(data, 0o700)); err != nil {
		return err
	}
	if _, err := writePrivate(drives, p.driveList(c)); err != nil {
		return err
	}
	moved, err := writePrivate(settings, p.chunkserverSettings(c, data, drives))
	if moved && err == nil {
		err = supervise.Stop(ctx, dir) // a server has a new address
	}
	if err != nil {
		return err
	}
	return keep(ctx, mfschunkserver, dir, c.address(), listenLimit, "-f", "-c", settings, "start")
}

func (p part) startMaster(ctx context.Context) error {
	dir, limit, count := p.masterFile(""), startLimit, p.Made
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if p.Made == 0 {
		limit, count = listenLimit, len(p.Slices)
		if err := p.seedMetadata(); err != nil {
			return err
		}
	}
	if _, err := writePrivate(p.masterFile("exports.cfg"), p.exports()); err != nil {
		return err
	}
	changed, err := writePrivate(p.masterFile("master.cfg"), p.masterSettings(count))
	if err != nil {
		return err
	}
	if changed {
		_ = p.reloadMaster(ctx) // it fails if no master runs, and then the next one reads the file
	}
	// With -a, the master replays its change log after a crash.
	return keep(ctx, mfsmaster, dir, masterAddress(p.Volume, clientPort), limit,
		"-f", "-a", "-c", p.masterFile("master.cfg"), "start")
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
	if _, err := writePrivate(filepath.Join(draft, "metadata.mfs"), "MFSM NEW"); err != nil {
		return err
	}
	return os.Rename(draft, p.metadataDir())
}

func (p part) reloadMaster(ctx context.Context) error {
	return mfsmaster.run(ctx, "-c", p.masterFile("master.cfg"), "reload")
}

// keep starts or adopts a daemon, and waits until it listens.
func keep(ctx context.Context, daemon program, dir, address string, limit time.Duration, args ...string) error {
	path, err := daemon.path()
	if err != nil {
		return err
	}
	if err := supervise.Keep(ctx, supervise.Program{Dir: dir, Path: path, Args: args}); err != nil {
		return err
	}
	err = retry(ctx, limit, func() error {
		conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp4", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("%s does not listen: %w; its log ends: %s", daemon.name, err, supervise.LogTail(dir))
	}
	return nil
}
