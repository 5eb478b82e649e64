package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
	"dataaccelerator/internal/scheduler/slurm/chain"
)

// findOverlaps says which writers may change what the reader stages in. Paths
// are the users' own, so coreutils follow them, with those users' rights.
// Where a file system does not answer in time, they count as they are written.
func findOverlaps(ctx context.Context, q protocol.OverlapQuery) []protocol.Overlap {
	ctx, cancel := context.WithTimeout(ctx, protocol.OverlapLimit)
	defer cancel()
	reads := chain.NewPathSet(asUser(ctx, q.Reader.User).resolve(false, q.Reader.Places)[0])
	byUser := map[model.User][]protocol.Party{}
	for _, w := range q.Writers {
		byUser[w.User] = append(byUser[w.User], w)
	}
	overlaps := []protocol.Overlap{}
	for user, writers := range byUser {
		var places []model.Places
		for _, w := range writers {
			places = append(places, w.Places)
		}
		as := asUser(ctx, user)
		for i, paths := range as.resolve(true, places...) {
			if shared, found := reads.Overlap(paths); found {
				overlaps = append(overlaps, protocol.Overlap{ID: writers[i].ID, MayWrite: user.UID == q.Reader.User.UID || as.mayWrite(shared)})
			}
		}
	}
	return overlaps
}

// A deputy runs programs as a job's user.
type deputy struct {
	account account.Account
	run     func(program string, args ...string) (string, error)
}

func asUser(ctx context.Context, user model.User) deputy {
	a, lookupErr := account.OfJob(ctx, user)
	return deputy{a, func(program string, args ...string) (string, error) {
		if lookupErr != nil {
			return "", lookupErr
		}
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env, cmd.Dir, cmd.WaitDelay = []string{}, "/", time.Second
		if a.UID != uint32(os.Geteuid()) {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}}
		}
		output := make(chan []byte, 1)
		// A process that a dead file system holds outlasts even SIGKILL.
		err := wait.Within(ctx, protocol.OverlapLimit, func() error {
			text, err := cmd.Output()
			output <- text
			return err
		})
		if err != nil {
			return "", err
		}
		return string(<-output), nil
	}}
}

// resolve returns the paths of each of the places, both as written and after symbolic links.
func (d deputy) resolve(out bool, places ...model.Places) (resolved [][]string) {
	var all []string
	for _, p := range places {
		paths := slices.Clone(p.Paths)
		for _, list := range p.Lists {
			paths = append(paths, d.listed(list, out)...)
		}
		paths = chain.Coarsen(paths)
		resolved, all = append(resolved, paths), append(all, paths...)
	}
	slices.Sort(all)
	final := map[string]string{}
	const pathsAtOnce = 256 // of 4 KiB each at most, which fits a command line
	for paths := range slices.Chunk(slices.Compact(all), pathsAtOnce) {
		output, _ := d.run("realpath", append([]string{"--canonicalize-missing", "--zero", "--"}, paths...)...)
		if answers := strings.Split(output, "\x00"); len(answers) == len(paths)+1 {
			for i, p := range paths {
				final[p] = answers[i]
			}
		}
	}
	for i, paths := range resolved {
		for _, p := range paths {
			if final[p] != "" && final[p] != p {
				resolved[i] = append(resolved[i], final[p])
			}
		}
	}
	return resolved
}

// listed returns the central paths in a list file. One that cannot be read copies nothing.
func (d deputy) listed(list string, out bool) (paths []string) {
	text, _ := d.run("head", fmt.Sprint("--bytes=", directive.MaxListBytes), "--", list)
	for entry, err := range directive.ParseList([]byte(text), out, directive.Context{User: d.account.Name, Home: d.account.Home}) {
		if err == nil {
			paths = append(paths, entry.Central)
		}
	}
	return paths
}

// mayWrite reports whether the user can write, or owns, the nearest part of p that exists.
func (d deputy) mayWrite(p string) bool {
	for ; p != "/"; p = path.Dir(p) {
		if _, err := d.run("test", "-e", p); err == nil {
			break
		}
	}
	if _, err := d.run("test", "-O", p); err == nil {
		return true
	}
	// Anybody can write in a directory such as /tmp, but not over the files of others.
	_, err := d.run("test", "-w", p, "-a", "!", "-k", p)
	return err == nil
}
