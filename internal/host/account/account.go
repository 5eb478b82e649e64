// Package account looks up users on this host. Without cgo, os/user reads only
// /etc/passwd, and a cluster's users are usually in LDAP; so this package asks
// the system's own programs whenever the files may not be the whole answer.
package account

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"dataaccelerator/internal/model"
)

// ErrUnknown means that no source knows the user.
var ErrUnknown = errors.New("no such user on this host")

// An Account is a user as this host knows them.
type Account struct {
	model.User
	Home string
	// Groups holds every group, the primary one first.
	Groups []uint32
}

// Lookup finds the user with a uid.
func Lookup(uid uint32) (Account, error) {
	return system.find(strconv.FormatUint(uint64(uid), 10), func(a Account) bool { return a.UID == uid })
}

// LookupName finds the user with a name.
func LookupName(name string) (Account, error) {
	return system.findName(name)
}

// LookupGroup returns the gid of the group with a name.
func LookupGroup(name string) (uint32, error) {
	groups, err := system.run("getent", "group", "--", name)
	for fields := range records(groups, 4) {
		if fields[0] == name {
			return parseID(fields[2])
		}
	}
	if err == nil || isUnknownKey(err) {
		err = errors.New("no such group on this host")
	}
	return 0, err
}

// A host says where accounts are kept. Programs are never sought on PATH,
// since root runs them.
type host struct{ etc, bin string }

var system = host{etc: "/etc", bin: "/usr/bin"}

const lookupLimit = 20 * time.Second

// isUnknownKey recognises getent's exit status for a key that it does not find.
func isUnknownKey(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 2
}

func (h host) findName(name string) (Account, error) {
	if name == "" || strings.ContainsAny(name, ":\n\x00") {
		return Account{}, fmt.Errorf("look up user %q: %w", name, ErrUnknown)
	}
	return h.find(name, func(a Account) bool { return a.Name == name })
}

func (h host) find(key string, matches func(Account) bool) (Account, error) {
	a, err := h.entry(key, matches)
	if err == nil {
		a.Groups, err = h.groups(a)
	}
	if err != nil {
		return Account{}, fmt.Errorf("look up user %q: %w", key, err)
	}
	return a, nil
}

func (h host) entry(key string, matches func(Account) bool) (Account, error) {
	passwd, err := h.read("passwd")
	if err != nil {
		return Account{}, err
	}
	if a, ok := search(passwd, matches); ok {
		return a, nil
	}
	passwd, err = h.run("getent", "passwd", "--", key)
	if err != nil && !isUnknownKey(err) && !errors.Is(err, os.ErrNotExist) {
		return Account{}, err
	}
	if a, ok := search(passwd, matches); ok {
		return a, nil
	}
	return Account{}, ErrUnknown
}

func search(passwd string, matches func(Account) bool) (Account, bool) {
	for fields := range records(passwd, 7) {
		uid, uidErr := parseID(fields[2])
		gid, gidErr := parseID(fields[3])
		a := Account{User: model.User{UID: uid, GID: gid, Name: fields[0]}, Home: fields[5]}
		if uidErr == nil && gidErr == nil && matches(a) {
			return a, true
		}
	}
	return Account{}, false
}

func (h host) groups(a Account) ([]uint32, error) {
	ids, err := h.groupIDs(a.Name)
	if err != nil {
		return nil, err
	}
	groups := []uint32{a.GID}
	for _, text := range ids {
		gid, err := parseID(text)
		if err != nil {
			return nil, fmt.Errorf("read groups: %w", err)
		}
		if !slices.Contains(groups, gid) {
			groups = append(groups, gid)
		}
	}
	return groups, nil
}

func (h host) groupIDs(name string) ([]string, error) {
	nsswitch, err := h.read("nsswitch.conf")
	if err != nil {
		return nil, err
	}
	if !groupsAreInFiles(nsswitch) {
		ids, err := h.run("id", "-G", "--", name)
		return strings.Fields(ids), err
	}
	group, err := h.read("group")
	var ids []string
	for fields := range records(group, 4) {
		if slices.Contains(strings.Split(fields[3], ","), name) {
			ids = append(ids, fields[2])
		}
	}
	return ids, err
}

func groupsAreInFiles(nsswitch string) bool {
	for line := range strings.Lines(nsswitch) {
		line, _, _ = strings.Cut(line, "#")
		database, sources, _ := strings.Cut(line, ":")
		database = strings.TrimSpace(database)
		if (database == "group" || database == "initgroups") && strings.TrimSpace(sources) != "files" {
			return false
		}
	}
	return true
}

// records yields the well-formed lines of a file such as /etc/passwd.
func records(text string, width int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			fields := strings.Split(strings.TrimSpace(line), ":")
			if len(fields) == width && strings.IndexAny(fields[0], "#+-") != 0 && !yield(fields) {
				return
			}
		}
	}
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}

// read treats a missing file as empty, as the C library does.
func (h host) read(name string) (string, error) {
	text, err := os.ReadFile(h.etc + "/" + name)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// asking joins equal questions: an array's hundreds of jobs would each start the same program at once.
var asking singleflight.Group

func (h host) run(program string, args ...string) (string, error) {
	out, err, _ := asking.Do(fmt.Sprintf("%q", append([]string{h.bin, program}, args...)), func() (any, error) { return h.execute(program, args...) })
	return out.(string), err
}

func (h host) execute(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.bin+"/"+program, args...)
	cmd.Env = []string{"LC_ALL=C"}
	cmd.WaitDelay = lookupLimit / 4
	out, err := cmd.Output()
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("%s gave no answer in %s; check the directory service", program, lookupLimit)
	}
	if err != nil {
		return "", fmt.Errorf("run %s: %w", program, err)
	}
	return string(out), nil
}
