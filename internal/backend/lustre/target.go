package lustre

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

type kind string

const (
	mgs kind = "MGS"
	mdt kind = "MDT"
	ost kind = "OST"
)

// A target is one partition that Lustre serves.
type target struct {
	part
	kind kind
	// index is Lustre's, and slice the volume's.
	index, slice int
	partition    model.Slice
}

func (t target) isFirstMDT() bool { return t.kind == mdt && t.index == 0 }

// name is Lustre's, without the file system's.
func (t target) name() string {
	if t.kind == mgs {
		return string(mgs)
	}
	return fmt.Sprintf("%s%04x", t.kind, t.index)
}

func (t target) mountPoint() string { return filepath.Join(t.dir, t.name()) }

// uuid tells this target from any other, which a label cannot.
func (t target) uuid() string {
	u := backend.NewUUID("lustre "+string(t.kind)+" 1", t.ID, t.index)
	for at := 4; at <= 10; at += 2 {
		u[at] &= 0x7f // a digit follows each dash, or mkfs.lustre would take "-b" for an option
	}
	return u.String()
}

// start brings the target up, if it has run before or may be formatted. It calls beforeMount once the device is ready.
func (t target) start(ctx context.Context, sh backend.Shell, mayFormat bool, beforeMount func()) error {
	if err := os.MkdirAll(t.mountPoint(), 0o700); err != nil {
		return err
	}
	if mounted, err := sh.Source(ctx, t.mountPoint()); err != nil {
		return err
	} else if mounted != "" {
		return t.tune(ctx, sh)
	}
	device, err := t.host.Device(ctx, t.partition)
	if err != nil {
		return err
	}
	switch hasRun, err := t.hasRun(ctx, sh, device); {
	case err != nil:
		return err
	case hasRun:
	case t.slice < t.Made:
		return fmt.Errorf("%s no longer holds this target, and is left as it is; was the drive overwritten?", device)
	case !mayFormat:
		return nil
	default:
		if err := sh.Do(ctx, t.format(device)); err != nil {
			return err
		}
	}
	beforeMount()
	if err := sh.Do(ctx, t.mount(device)); err != nil {
		return explainMount(err)
	}
	return t.tune(ctx, sh)
}

// hasRun reports whether the device holds this target, registered with the MGS.
// Until then it holds no data, and its formatting may have been cut short.
func (t target) hasRun(ctx context.Context, sh backend.Shell, device string) (bool, error) {
	const blank = 2
	output, err := sh.Ask(ctx, blkid.With("--probe", "--output", "export", device))
	if backend.ExitStatus(err) == blank && output == "" {
		return false, nil
	}
	tags := parameters(output)
	if t.kind == mgs { // its label never changes, but it holds nothing until it counts as made
		return tags["UUID"] == t.uuid() && t.Made > 0, err
	}
	registered := t.slice < t.Made || tags["LABEL"] == t.Label+"-"+t.name() // registering changes the label
	return tags["UUID"] == t.uuid() && registered, err
}

func (t target) format(device string) backend.Command {
	size, journal := t.sizes()
	// The slice is erased, so it needs neither a discard nor zeroed inode tables.
	options := fmt.Sprintf("-U %s -m 0 -J size=%d -O large_dir -E lazy_itable_init=1,nodiscard", t.uuid(), journal/model.MiB)
	args := []string{"--quiet", "--reformat", "--" + strings.ToLower(string(t.kind)), "--backfstype=ldiskfs"}
	if t.kind != mgs {
		args = append(args, "--fsname="+t.Label, fmt.Sprint("--index=", t.index), "--mgsnode="+mgsNode(t.Volume))
	}
	switch t.kind {
	case mdt:
		// Otherwise a user whom this server cannot look up is refused everything.
		args = append(args, "--param=mdt.identity_upcall=NONE")
	case ost:
		options += fmt.Sprintf(" -I %d -i %d", ostInodeSize, t.Layout.InodeSpacing)
	case mgs:
	}
	c := mkfs.With(append(args, fmt.Sprint("--device-size=", int64(size/model.KiB)), "--mkfsoptions="+options, device)...)
	c.Finish = true
	return c
}

// sizes limits an OST to what leaves its slice's usable bytes, since Lustre enforces no capacity.
func (t target) sizes() (size, journal model.Size) {
	const largestMGS, bookkeeping = 16 * model.GiB, 32 * model.MiB
	size = t.partition.Length
	if t.kind == mgs {
		size = min(size, largestMGS)
	}
	journal = min(max(size/256, 32*model.MiB), model.GiB).RoundUp(model.MiB)
	if t.kind == ost {
		usable := t.partition.Size
		others := usable + usable/110 + journal + bookkeeping // ldiskfs holds back a 128th
		inodes := others / (t.Layout.InodeSpacing - ostInodeSize) * ostInodeSize
		size = min(size, (others + inodes).RoundUp(model.MiB))
	}
	return size, journal
}

func (t target) mount(device string) backend.Command {
	c := backend.Mount.With("-t", "lustre_tgt", "-o", "noinit_itable", device, t.mountPoint())
	c.Finish = true
	return c
}

func explainMount(err error) error {
	switch backend.ExitStatus(err) {
	case 98:
		return fmt.Errorf("the MGS already knows another target of this name; end the job, and submit it again: %w", err)
	case 5, 108, 110:
		return fmt.Errorf("the MGS does not answer; see dacctl show lustre-mgs, and dacctl doctor: %w", err)
	}
	return err
}

// A parameter is set each time that its target starts. Permanent ones are not used, because
// the MGS keeps those in one log for all file systems, where they would outlive the volume.
type parameter struct{ name, value string }

func (t target) parameters() []parameter {
	device := t.Label + "-" + t.name()
	switch t.kind {
	case mdt:
		return []parameter{{"mdt." + device + ".enable_remote_dir_gid", "-1"}, {"mdt." + device + ".identity_upcall", "NONE"}}
	case ost: // flash is faster than the page cache's bookkeeping
		return []parameter{{"osd-ldiskfs." + device + ".read_cache_enable", "0"}, {"osd-ldiskfs." + device + ".writethrough_cache_enable", "0"}}
	default:
		return nil
	}
}

func (t target) tuning() (set, get backend.Command) {
	set, get = lctl.With("set_param"), lctl.With("get_param")
	for _, s := range t.parameters() {
		set.Args = append(set.Args, s.name+"="+s.value)
		get.Args = append(get.Args, s.name)
	}
	return set, get
}

// tune reads the settings back, because Lustre can accept one without applying it.
func (t target) tune(ctx context.Context, sh backend.Shell) error {
	if t.kind == mgs {
		return nil
	}
	set, get := t.tuning()
	if err := sh.Do(ctx, set); err != nil {
		return err
	}
	output, err := sh.Ask(ctx, get)
	for _, s := range t.parameters() {
		if got := parameters(output)[s.name]; err == nil && got != s.value {
			err = fmt.Errorf("%s is %q after it was set to %s", s.name, got, s.value)
		}
	}
	return err
}

// stop takes down the target at dir, if one is there, and removes dir.
func stop(ctx context.Context, sh backend.Shell, dir string) error {
	mounted, err := sh.Source(ctx, dir)
	if err == nil && mounted != "" {
		// Force evicts clients, where a plain unmount would keep their state for a restart.
		err = sh.Do(ctx, backend.Umount(dir, "--force"))
	}
	if err != nil {
		return err
	}
	return backend.RemoveMountPoint(dir)
}

// parameters reads lines of NAME=VALUE.
func parameters(output string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(output) {
		if name, value, found := strings.Cut(line, "="); found {
			values[name] = strings.TrimSpace(value)
		}
	}
	return values
}
