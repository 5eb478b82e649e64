package beegfs

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// readyLimit is a last resort. The controller's limit on the step normally comes first.
const readyLimit = 15 * time.Minute

var (
	usableRow = regexp.MustCompile(`(?mi)\bonline\s+good\b`)
	stripeRow = regexp.MustCompile(`(?m)^\s+\+ (\d+) @ `)
)

// ask returns a command of the installed version's tool, aimed at this volume's management server.
func (p part) ask(args ...string) backend.Command {
	if p.major > 7 {
		return tool8.With(append([]string{
			"--mgmtd-addr", fmt.Sprint(p.Slices[0].Address, ":", p.Port+grpcPort), "--tls-disable", "--auth-file", p.secretFile(),
		}, args...)...)
	}
	return tool7.With(append([]string{"--cfgFile=" + filepath.Join(p.dir, toolSettingsName)}, args...)...)
}

// toolSettingsName keeps the tool of version 7 from reading the settings of the site's own BeeGFS.
const toolSettingsName = "tool"

func (p part) toolSettings() string { return common(p.Volume, p.major, p.secretFile(), false).String() }

func (p part) listTargets(kind string) backend.Command {
	if p.major > 7 {
		return p.ask("target", "list", "--node-type", kind, "--state", "--columns", "reachability,consistency")
	}
	return p.ask("--listtargets", "--nodetype="+kind, "--state")
}

func (p part) reach(kind string) backend.Command {
	return p.ask("--listnodes", "--nodetype="+kind, "--reachable", "--errorcodes")
}

// awaitTargets waits until every target is online. It counts them, because the tool succeeds even if there are none.
func (p part) awaitTargets(ctx context.Context) error {
	if _, err := backend.WritePrivate(filepath.Join(p.dir, toolSettingsName), p.toolSettings()); err != nil {
		return err
	}
	sh := p.host.Shell()
	for _, want := range []struct {
		kind  string
		count int
	}{{"meta", 1}, {"storage", len(p.Slices)}} {
		err := sh.Poll(ctx, readyLimit, func(ctx context.Context) error {
			output, err := sh.Ask(ctx, p.listTargets(want.kind))
			if online := len(usableRow.FindAllString(output, -1)); err == nil && online < want.count {
				return fmt.Errorf("%d of %d %s targets are online; see the other servers' dacd logs", online, want.count, want.kind)
			}
			if err == nil && p.major == 7 { // a daemon that has died stays online for minutes
				err = sh.Do(ctx, p.reach(want.kind))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%w%s", err, p.logs())
		}
	}
	return nil
}

const probe = "/" + model.PrivateDir + "/.probe"

func (p part) askStripes() backend.Command { return p.ask("--getentryinfo", "--unmounted", probe) }

// awaitStripes waits until the metadata server gives a new file the new targets. It hears
// of them some seconds after they are online. The old ones may be full, and left out.
func (p part) awaitStripes(ctx context.Context) error {
	if p.major > 7 {
		return nil
	}
	sh := p.host.Shell()
	want := min(p.stripes(), len(p.Slices)-p.Made)
	remove := rm.With("-f", p.topDir()+probe)
	err := sh.Poll(ctx, readyLimit, func(ctx context.Context) error {
		if err := sh.Do(ctx, remove, touch.With(p.topDir()+probe)); err != nil {
			return err
		}
		output, err := sh.Ask(ctx, p.askStripes())
		got := 0
		for _, row := range stripeRow.FindAllStringSubmatch(output, -1) {
			if number, _ := strconv.Atoi(row[1]); number > p.Made { // the pattern admits only digits
				got++
			}
		}
		if p.Made > 0 && p.stripes() < len(p.Slices) { // chance decides which targets it gets
			want = min(want, 1)
		}
		if err == nil && got < want {
			err = fmt.Errorf("a new file gets %d of %d new targets", got, want)
		}
		return err
	})
	if err != nil {
		return err
	}
	return sh.Do(ctx, remove)
}
