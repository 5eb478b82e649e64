package lustre

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

var (
	startLNet  = []backend.Command{backend.Modprobe.With("lnet"), lnetctl.With("lnet", "configure")}
	loadLustre = backend.Modprobe.With("lustre") // without startLNet, this starts LNet as the site has set it up
)

// A requirement is an interface or a route that LNet must have, and the command that adds it.
type requirement struct {
	what string
	add  backend.Command
}

func missingNIDs(n backend.Network, nids []string) (lacking []requirement) {
	for _, r := range n.Rails {
		if nid := r.Address + "@" + n.LNet; !slices.Contains(nids, nid) {
			lacking = append(lacking, requirement{"the NID " + nid, lnetctl.With("net", "add", "--net", n.LNet, "--if", r.Interface)})
		}
	}
	return lacking
}

func routeRequirement(r backend.Route) requirement {
	return requirement{"a route to " + r.Network + " via " + r.Gateway, lnetctl.With("route", "add", "--net", r.Network, "--gateway", r.Gateway)}
}

// findMissing asks a running LNet which requirements it does not meet.
func findMissing(ctx context.Context, sh backend.Shell, n backend.Network) ([]requirement, error) {
	output, err := sh.Ask(ctx, lctl.With("list_nids"))
	if err != nil {
		return nil, err
	}
	lacking := missingNIDs(n, strings.Fields(output))
	for _, r := range n.Routes {
		output, err := sh.Ask(ctx, lnetctl.With("route", "show", "--net", r.Network))
		if err != nil && backend.ExitStatus(err) == 0 { // it may fail if there is none
			return nil, err
		}
		if !slices.Contains(strings.Fields(output), r.Gateway) {
			lacking = append(lacking, routeRequirement(r))
		}
	}
	return lacking, nil
}

// connect loads Lustre, and sets up or checks LNet. It never removes anything from LNet,
// which the site's own Lustre may be using. A client's NIDs are not checked, since any that works will do.
func (b *Backend) connect(ctx context.Context, serves bool) error {
	n, err := b.host.Network()
	if err != nil {
		return err
	}
	return b.host.Holding(ctx, "LNet", func(sh backend.Shell) error {
		if n.Apply {
			if err := sh.Do(ctx, startLNet...); err != nil {
				return fmt.Errorf("start LNet: %w", err)
			}
		} else if err := sh.Do(ctx, loadLustre); err != nil || !serves {
			return err
		}
		lacking, err := findMissing(ctx, sh, n)
		if err != nil {
			return err
		}
		for _, l := range lacking {
			if !n.Apply {
				return fmt.Errorf("LNet lacks %s; %s", l.what, l.fix())
			}
			if err := sh.Do(ctx, l.add); err != nil {
				return fmt.Errorf("give LNet %s: %w", l.what, err)
			}
		}
		if n.Apply {
			return sh.Do(ctx, loadLustre)
		}
		return nil
	})
}

func (l requirement) fix() string {
	return `set routing = "apply" under [network], or run: ` + l.add.String()
}

// Examine checks an LNet that dacd leaves to the site. It loads nothing.
func (b *Backend) Examine(ctx context.Context, serves bool) (findings []model.Finding) {
	n, err := b.host.Network()
	if err != nil {
		return []model.Finding{{Check: "lnet", Problem: err.Error(), Fix: "correct address or rails in its dacd.toml"}}
	}
	if n.Apply {
		return nil
	}
	if !serves {
		n.Rails = nil
	}
	lacking, err := findMissing(ctx, b.host.Shell(), n)
	isDefault := len(n.Rails) <= 1 && n.LNet == backend.DefaultLNet && len(n.Routes) == 0
	if backend.ExitStatus(err) != 0 && !isDefault {
		return []model.Finding{{
			Check: "lnet", Problem: "LNet is not running, and by default would take one TCP interface and no routes",
			Fix: `set routing = "apply" under [network], or start the site's lnet service`,
		}}
	}
	for _, l := range lacking {
		findings = append(findings, model.Finding{Check: "lnet", Problem: "LNet lacks " + l.what, Fix: l.fix()})
	}
	return findings
}

func planLNet(plan *backend.Plan, n backend.Network) {
	if n.Apply {
		plan.Run(startLNet...)
		for _, l := range missingNIDs(n, nil) {
			plan.Run(l.add)
		}
		for _, r := range n.Routes {
			plan.Run(routeRequirement(r).add)
		}
	}
	plan.Run(loadLustre)
}
