package stage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
	"dataaccelerator/internal/transfer/mover"
)

// A plan is what to give the mover, and what has failed before it starts.
type plan struct {
	task           *task
	out            bool
	bounds         *bounds
	items          []mover.Item
	usesPersistent bool
	failures       []model.Problem
	failureCount   int64
	// causes holds those of the listed failures, and one outage among the rest.
	causes []error
	// outage stops everything; other failures stop only their own line.
	outage error
}

func (t *task) newPlan(out bool) *plan {
	debug.SetGCPercent(garbagePercent)
	return &plan{task: t, out: out, bounds: newBounds(t.Job)}
}

func (p *plan) addStages(ctx context.Context, stages ...model.Stage) {
	for _, s := range stages {
		switch s.Type {
		case model.List:
			p.addList(ctx, s.Central)
		case model.File:
			p.addLocation(mover.File, s.Central, s.Buffer)
		case model.Directory:
			p.addLocation(mover.Directory, s.Central, s.Buffer)
		case model.Either:
			p.addEither(s.Central, s.Buffer, s.Into)
		default:
			p.fail(s.Central, fmt.Errorf("this host does not know type=%s; upgrade it", s.Type))
		}
	}
}

// check returns an error if nothing of the plan may be copied.
func (p *plan) check(ctx context.Context) error {
	if p.outage != nil {
		return p.outage
	}
	if p.out {
		p.checkCollisions()
	}
	return ctx.Err()
}

func (p *plan) fail(path string, err error) {
	if errors.Is(err, errOutage) {
		p.outage = err
	}
	p.failureCount++
	if len(p.failures) < model.MaxListed {
		p.failures = append(p.failures, model.Problem{Path: path, Reason: cause(err).Error()})
		p.causes = append(p.causes, err)
	} else if len(p.causes) == model.MaxListed && outage.Is(err) {
		p.causes = append(p.causes, err)
	}
}

// cause drops the path from an error that is shown beside its path.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// A planError names a plan's first failure, and wraps the causes of all.
type planError struct{ *plan }

func (p planError) Unwrap() []error { return p.causes }

func (p planError) Error() string {
	text := p.failures[0].Path + ": " + p.failures[0].Reason
	if p.failureCount > 1 {
		text += fmt.Sprintf(" (and %d more)", p.failureCount-1)
	}
	return text
}

func (p *plan) addLocation(kind mover.Kind, central string, l model.Location) {
	inBuffer, err := p.bounds.inBuffer(l)
	if err != nil {
		p.fail(l.String(), err)
		return
	}
	p.usesPersistent = p.usesPersistent || l.Persistent != ""
	p.add(kind, central, inBuffer)
}

func (p *plan) addEither(central string, l model.Location, into bool) {
	before := len(p.items)
	p.addLocation(mover.Any, central, l)
	if into && len(p.items) > before {
		p.items[before].Destination += "/"
	}
}

func (p *plan) add(kind mover.Kind, central, inBuffer string) {
	p.task.advanced.Store(true)
	checked, err := p.bounds.central(central, p.out)
	if err == nil && p.out && kind != mover.File {
		err = p.checkLinksBelow(inBuffer, checked)
	}
	switch {
	case err != nil:
		p.fail(central, err)
	case p.out:
		p.items = append(p.items, mover.Item{Source: inBuffer, Destination: checked, Kind: kind})
	default:
		p.items = append(p.items, mover.Item{Source: checked, Destination: inBuffer, Kind: kind})
	}
}

// checkLinksBelow judges the links that a directory's copy would follow: those
// at the destination where the source has a directory. What cannot be read is
// left for the copy to report.
func (p *plan) checkLinksBelow(source, destination string) error {
	if info, err := os.Stat(destination); err != nil || !info.IsDir() {
		return nil
	}
	directory, err := os.OpenFile(source, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer directory.Close()
	for {
		entries, err := directory.ReadDir(walkBatch)
		if err != nil {
			return nil
		}
		p.task.advanced.Store(true)
		for _, e := range entries {
			if !e.IsDir() {
				continue
			}
			below := destination + "/" + e.Name()
			if info, err := os.Lstat(below); err == nil && info.Mode().Type() == fs.ModeSymlink {
				if _, err := p.bounds.central(below, true); err != nil {
					return fmt.Errorf("the link %s: %w", below, cause(err))
				}
			}
			if err := p.checkLinksBelow(source+"/"+e.Name(), below); err != nil {
				return err
			}
		}
	}
}

func (p *plan) addList(ctx context.Context, name string) {
	list, err := p.readList(name)
	if err != nil {
		p.fail(name, err)
		return
	}
	who := directive.Context{User: p.task.who.Name, Home: p.task.who.Home}
	for e, err := range directive.ParseList(list, p.out, who) {
		if ctx.Err() != nil || p.outage != nil {
			return
		}
		p.task.advanced.Store(true)
		if err != nil {
			p.fail(name, err)
			continue
		}
		p.addEither(e.Central, e.Buffer, e.Into)
	}
}

// readList reads one byte more than the limit, for the parser to refuse.
func (p *plan) readList(name string) ([]byte, error) {
	name, err := p.bounds.central(name, false)
	if err != nil {
		return nil, err
	}
	// Opening a named pipe would otherwise wait for a writer.
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("is not a list file; type=list needs a text file of SOURCE DESTINATION lines")
	}
	return io.ReadAll(io.LimitReader(f, directive.MaxListBytes+1))
}
