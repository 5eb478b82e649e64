package lustre

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/backend"
)

// readyLimit only backs up the controller's limit.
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

// awaitReady outwaits the time after all mounts have succeeded, in which a new file may get no OST or too few.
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
				if lack := link(values, from, to); lack != "" {
					return fmt.Errorf("%s on %s %s; see that server's dacd log and its kernel log", to.name(), to.partition.Host, lack)
				}
			}
		}
		return nil
	})
}

// link says what keeps an MDT from using another target, or nothing.
func link(values map[string]string, from, to target) string {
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
	case to.slice < to.Made && values[prefix+"prealloc_status"] == "-28": // it is full, which is why people grow
	case to.kind == ost && (values[prefix+"prealloc_status"] != "0" || lastID <= 1):
		return "has made no objects for " + from.name()
	}
	return ""
}
