package firewall

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

const (
	// lookPause separates checks of our table, so that they stay cheap on a host whose other rules change all the time.
	lookPause  = 250 * time.Millisecond
	retryPause = 5 * time.Second
)

// A ruleset is what this process has asked of the kernel.
type ruleset struct {
	// turn is a lock that can be given up on. It orders the changes to the table, and guards the fields below.
	turn chan struct{}
	// site has no ports until Guard has succeeded.
	site       protocol.Site
	serves     bool
	admissions map[model.ID]*admission
	// generation is the kernel's count of transactions, as of when the table was last known to be right.
	generation uint32
	// listing is the right table as nft prints it. It is empty until that has been read.
	listing string
}

var wanted = newRuleset()

func newRuleset() *ruleset {
	return &ruleset{turn: make(chan struct{}, 1), admissions: map[model.ID]*admission{}}
}

// lock waits for its turn. It outwaits one change that hangs, since a change runs nft at most twice.
func (r *ruleset) lock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*nftLimit)
	defer cancel()
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("earlier changes to the firewall have not finished; see that nft works for root: %w", ctx.Err())
	}
}

func (r *ruleset) unlock() { <-r.turn }

// apply runs a script. The table stays known to be right if nobody else's transaction came in between.
func (r *ruleset) apply(ctx context.Context, s *script) error {
	before, err := generation()
	if err == nil {
		err = s.apply(ctx)
	}
	if err != nil {
		return err
	}
	r.listing = ""
	if before == r.generation || r.site.FirstPort == 0 {
		r.generation = before + 1
	}
	return nil
}

// restore makes the table right. wasWrong means that it is sure that the table had been changed.
func (r *ruleset) restore(ctx context.Context) (wasWrong bool, err error) {
	if err := r.lock(ctx); err != nil {
		return false, err
	}
	rewritten, wasWrong, err := r.rewriteIfChanged(ctx)
	var endErr error
	if rewritten {
		endErr = r.endForbiddenConnections()
	}
	r.unlock() // before logging, which may block
	if rewritten && wasWrong {
		slog.Warn("the buffers' firewall rules were removed or changed, and have been put back", "table", table)
	}
	if endErr != nil {
		slog.Error("connections that were made while the firewall was open may still be open", "error", endErr)
	}
	return wasWrong, err
}

// rewriteIfChanged replaces the whole table, unless it is known to be right.
func (r *ruleset) rewriteIfChanged(ctx context.Context) (rewritten, wasWrong bool, err error) {
	if r.site.FirstPort == 0 {
		return false, false, nil
	}
	before, err := generation()
	if err != nil {
		return false, false, err
	}
	if before == r.generation && r.listing != "" {
		return false, false, nil
	}
	listing, err := listTable(ctx)
	if err != nil {
		return false, false, err
	}
	after, err := generation()
	switch {
	case err != nil:
		return false, false, err
	case after == r.generation: // only our own transactions have run
		r.listing = listing
		return false, false, nil
	case listing == r.listing && listing != "": // the others have changed other tables
		r.generation = before
		return false, false, nil
	}
	wasWrong = listing == "" || r.listing != ""
	if err := r.rewrite(ctx); err != nil {
		return false, wasWrong, err
	}
	r.generation = after + 1
	r.listing = ""
	return true, wasWrong, nil
}

func (r *ruleset) rewrite(ctx context.Context) error {
	s := &script{}
	s.do("add table", "", "") // only what exists can be deleted
	s.do("delete table", "", "")
	s.declare()
	errs := []error{s.guard(r.site, r.serves)}
	for id, a := range r.admissions {
		errs = append(errs, s.admit(id, *a))
	}
	return errors.Join(append(errs, s.apply(ctx))...)
}

// Keep puts the rules back whenever something else removes or changes them, until ctx ends.
// It costs nothing while no rule of the host changes.
func Keep(ctx context.Context) {
	for ; ctx.Err() == nil; wait.Sleep(ctx, retryPause) {
		if err := watch(ctx); ctx.Err() == nil {
			slog.Error("cannot keep the buffers' firewall rules in place", "error", err)
		}
	}
}

func watch(ctx context.Context) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return fmt.Errorf("listen for changes: %w", err)
	}
	events := os.NewFile(uintptr(fd), "nftables events")
	defer events.Close()
	defer context.AfterFunc(ctx, func() { events.Close() })()
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)}); err != nil {
		return fmt.Errorf("listen for changes: %w", err)
	}
	// An event only wakes this loop, so its contents do not matter and it may be lost. One transaction
	// sends many. All but the first find the count of transactions unchanged, and cost nothing.
	var last uint32
	for event := make([]byte, 1); ; {
		now, err := generation()
		if err != nil {
			return err
		}
		if now != last {
			if _, err := wanted.restore(ctx); err != nil {
				return err
			}
			last = now
			wait.Sleep(ctx, lookPause)
		}
		if _, err := events.Read(event); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
}

// Examine reports rules that are missing now. It puts them back if it can.
func Examine(ctx context.Context) []model.Finding {
	const fix = "have the site's firewall flush only its own tables, and leave " + table + " alone"
	finding := func(problem, fix string) []model.Finding {
		return []model.Finding{{Check: "firewall", Problem: problem, Fix: fix}}
	}
	switch wasWrong, err := wanted.restore(ctx); {
	case wasWrong && err != nil:
		return finding("rules that close the buffers' ports are missing, and cannot be put back: "+err.Error(), fix)
	case wasWrong:
		return finding("rules that close the buffers' ports were missing until now", fix)
	case err != nil:
		return finding("the rules that close the buffers' ports may be missing: "+err.Error(), "see that nft works for root")
	}
	return nil
}

// generation returns the kernel's count of nftables transactions in this network namespace.
func generation() (uint32, error) {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0)
	request.AddData(&nl.Nfgenmsg{})
	answers, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil {
		return 0, fmt.Errorf("ask the kernel about nftables: %w", err)
	}
	for _, answer := range answers {
		attributes, _ := nl.ParseRouteAttr(answer[nl.SizeofNfgenmsg:]) // a malformed answer has no attributes
		for _, attribute := range attributes {
			if attribute.Attr.Type == unix.NFTA_GEN_ID {
				return binary.BigEndian.Uint32(attribute.Value), nil
			}
		}
	}
	return 0, errors.New("the kernel does not count nftables transactions")
}
