package beegfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/daemons"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/network/firewall"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
)

// start serves every slice that it can. One broken drive does not keep the others down.
func (p part) start(ctx context.Context, mayFormat bool) error {
	if err := firewall.Admit(ctx, p.ID, p.ports(), p.Peers.List()); err != nil {
		return err
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(p.secretFile(), p.KeyFor(model.OwnAccess)); err != nil {
		return err
	}
	errs := make([]error, len(p.Slices)+1)
	firsts := map[int]int{}
	var mu sync.Mutex
	var starts sync.WaitGroup
	if p.leads() && (mayFormat || p.Made > 0) {
		starts.Go(func() { errs[len(p.Slices)] = p.startManagementAndMeta(ctx) })
	}
	for _, i := range p.own() {
		starts.Go(func() {
			// A slice of a growth that failed elsewhere may have joined, and hold data.
			if !mayFormat && i >= p.Made && !p.target(i).Exists(ctx) {
				return
			}
			first, err := p.openTarget(ctx, i)
			if err != nil {
				errs[i] = fmt.Errorf("slice %d, on drive %s: %w", i, p.Slices[i].Drive, err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			firsts[i] = first
		})
	}
	starts.Wait()
	for _, d := range p.storageServers(firsts) {
		errs = append(errs, d.keep(ctx))
	}
	return errors.Join(errs...)
}

// storageServers groups slices into daemons. For each slice, firsts holds the first slice of its daemon.
func (p part) storageServers(firsts map[int]int) (all []daemon) {
	groups := map[int][]int{}
	for _, i := range slices.Sorted(maps.Keys(firsts)) {
		groups[firsts[i]] = append(groups[firsts[i]], i)
	}
	for _, first := range slices.Sorted(maps.Keys(groups)) {
		all = append(all, p.storageServer(first, groups[first]))
	}
	return all
}

// identities are fixed before the first start. Left to itself, a daemon would
// take the host's name, and two on one host would silently become one node.
func identities(index, first int) [][2]string {
	return [][2]string{
		{"targetNumID", fmt.Sprintln(index + 1)},
		{"nodeID", fmt.Sprintf("%s%d\n", storagePrefix, first)},
		{nodeNumberName, fmt.Sprintln(first + 1)},
	}
}

const nodeNumberName = "nodeNumID"

// openTarget mounts a slice, and returns the first slice of its daemon.
// The target remembers that, so a change of rails does not regroup it.
func (p part) openTarget(ctx context.Context, index int) (first int, err error) {
	if err := p.target(index).Mount(ctx); err != nil {
		return 0, err
	}
	dir := p.targetDir(index)
	text, err := os.ReadFile(filepath.Join(dir, nodeNumberName))
	if errors.Is(err, fs.ErrNotExist) && index >= p.Made {
		first = p.firstOfGroup(index)
		return first, writeFiles(dir, identities(index, first)...)
	} else if err != nil {
		return 0, err
	}
	number, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || !slices.Contains(p.own(), number-1) {
		return 0, fmt.Errorf("%s/%s names no daemon of this server", dir, nodeNumberName)
	}
	return number - 1, nil
}

func writeFiles(dir string, files ...[2]string) error {
	err := os.MkdirAll(dir, 0o700)
	for _, file := range files {
		if err == nil {
			_, err = backend.WritePrivate(filepath.Join(dir, file[0]), file[1])
		}
	}
	return err
}

// startManagementAndMeta starts the management and metadata servers.
func (p part) startManagementAndMeta(ctx context.Context) error {
	if err := p.metadata().Mount(ctx); err != nil {
		return fmt.Errorf("the metadata, on drive %s: %w", p.Slices[0].Drive, err)
	}
	for _, name := range []string{managerName, metaName} {
		if err := writeFiles(p.dataDir(name), [2]string{"nodeID", name + "\n"}); err != nil {
			return err
		}
	}
	if _, err := os.Stat(p.database()); err != nil && p.major > 7 && p.Made == 0 {
		if err := p.makeDatabase(ctx); err != nil {
			return err
		}
	}
	return errors.Join(p.manager().keep(ctx), p.metaServer().keep(ctx))
}

// makeDatabase renames a finished draft into place, so that a crash leaves no partial database.
func (p part) makeDatabase(ctx context.Context) error {
	draft := p.database() + ".new"
	if err := errors.Join(os.RemoveAll(draft), p.manager().configure(ctx)); err != nil {
		return err
	}
	if err := p.host.Shell().Do(ctx, p.initDatabase(draft)); err != nil {
		return err
	}
	return os.Rename(draft, p.database())
}

func (d daemon) configure(ctx context.Context) error {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	return daemons.Configure(ctx, d.settingsFile(), d.settings)
}

func (d daemon) keep(ctx context.Context) error {
	path, err := d.program.Path()
	if err == nil {
		err = d.configure(ctx)
	}
	if err != nil {
		return err
	}
	return supervise.Keep(ctx, supervise.Program{Dir: d.dir, Path: path, Args: d.args, NUMA: d.zone})
}

// flush waits until this host's daemons have marked their directories, which
// they may do only while a slice is new, and makes that outlast a power cut.
func (p part) flush(ctx context.Context) error {
	var dirs []string
	if p.leads() {
		dirs = append(dirs, p.dataDir(metaName))
	}
	for _, i := range p.own() {
		dirs = append(dirs, p.targetDir(i))
	}
	for _, dir := range dirs {
		err := wait.Retry(ctx, readyLimit, func() error {
			_, err := os.Stat(filepath.Join(dir, "format.conf"))
			return err
		})
		if err != nil {
			return fmt.Errorf("no daemon has taken up %s%s", dir, p.logs())
		}
		if err := wait.Within(ctx, time.Minute, func() error { return files.FlushAll(dir) }); err != nil {
			return fmt.Errorf("flush %s: %w", dir, err)
		}
	}
	return nil
}

// logs returns the last lines that this host's daemons logged, for an error message.
func (p part) logs() (text string) {
	entries, _ := os.ReadDir(p.dir) // that only makes the message shorter
	for _, e := range entries {
		if !e.IsDir() || e.Name() == topName || strings.HasPrefix(e.Name(), daemons.SlicePrefix) {
			continue
		}
		if tail := supervise.LogTail(filepath.Join(p.dir, e.Name())); tail != "" {
			lines := strings.Split(tail, "\n")
			text += fmt.Sprintf("; the log of %s ends: %s", e.Name(), strings.Join(lines[max(len(lines)-2, 0):], " "))
		}
	}
	return text
}
