package lustre

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/backend"
)

// readyLimit is a last resort. The controller's limit on the step normally comes first.
const readyLimit = 15 * time.Minute

func (p part) readiness() backend.Command {
	return lctl.With("get_param", "osp."+p.Label+"-*.*_server_uuid",
		"osp."+p.Label+"-OST*.prealloc_status", "osp."+p.Label+"-OST*.prealloc_last_id")
}

func (p part) ownMDTs() (found []target) {
	for _, t := range p.own() {
		if t.kind == mdt {
			found = append(found, t)
		}
	}
	return found
}

// awaitReady waits until this host's MDTs can use every target. For a while after
// all targets are mounted, a new file may still get no OST, or too few.
func (p part) awaitReady(ctx context.Context, sh backend.Shell) error {
	if len(p.ownMDTs()) == 0 {
		return nil
	}
	return sh.Poll(ctx, readyLimit, func(ctx context.Context) error {
		output, err := sh.Ask(ctx, p.readiness())
		if err != nil && backend.ExitStatus(err) == 0 { // it fails while no target has joined
			return err
		}
		values := parameters(output)
		for _, from := range p.ownMDTs() {
			for _, to := range p.targets() {
				if obstacle := linkObstacle(values, from, to); obstacle != "" {
					return fmt.Errorf("%s on %s %s; see that server's dacd log and its kernel log", to.name(), to.partition.Host, obstacle)
				}
			}
		}
		return nil
	})
}

// linkObstacle says what keeps an MDT from using another target, or nothing.
func linkObstacle(values map[string]string, from, to target) string {
	if from.name() == to.name() {
		return ""
	}
	prefix := fmt.Sprintf("osp.%s-%s-osc-%s.", to.Label, to.name(), from.name())
	connection := values[prefix+"ost_server_uuid"]
	if to.kind == mdt {
		prefix = strings.Replace(prefix, "-osc-", "-osp-", 1)
		connection = values[prefix+"mdt_server_uuid"]
	}
	state := strings.Fields(connection)
	lastID, _ := strconv.ParseUint(values[prefix+"prealloc_last_id"], 10, 64) // absent is as good as zero
	switch {
	case len(state) < 2:
		return "has not joined"
	case state[1] != "FULL":
		return fmt.Sprintf("is not connected to %s (%s)", from.name(), state[1])
	case to.slice < to.Made && values[prefix+"prealloc_status"] == "-28": // an old OST may be full (ENOSPC), which is the usual reason to grow
	case to.kind == ost && (values[prefix+"prealloc_status"] != "0" || lastID <= 1):
		return "has made no objects for " + from.name()
	}
	return ""
}
