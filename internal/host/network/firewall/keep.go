package firewall

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

const (
	// lookPause keeps a host whose other rules change all the time from spending much on ours.
	lookPause  = 250 * time.Millisecond
	retryPause = 5 * time.Second
)

// A ruleset is what this process has asked of the kernel.
type ruleset struct {
	sync.Mutex
	// site has no ports until Guard has succeeded.
	site       protocol.Site
	serves     bool
	admissions map[model.ID]*admission
	// generation is the kernel's count of transactions, as of when the table was last known to be right.
	generation uint32
	// listing is the right table as nft prints it. It is empty until that has been read.
	listing string
}

var wanted = &ruleset{admissions: map[model.ID]*admission{}}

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

// restore makes the table right, and reports whether it is sure that it was not.
func (r *ruleset) restore(ctx context.Context) (wasWrong bool, err error) {
	r.Lock()
	defer r.Unlock()
	if r.site.FirstPort == 0 {
		return false, nil
	}
	before, err := generation()
	if err != nil || before == r.generation && r.listing != "" {
		return false, err
	}
	listing, err := listTable(ctx)
	if err != nil {
		return false, err
	}
	after, err := generation()
	switch {
	case err != nil:
		return false, err
	case after == r.generation:
		r.listing = listing
		return false, nil
	case listing == r.listing && listing != "":
		r.generation = before
		return false, nil
	}
	wasWrong = listing == "" || r.listing != ""
	s := &script{}
	s.do("add table", "", "") // only what exists can be deleted
	s.do("delete table", "", "")
	s.declare()
	errs := []error{s.guard(r.site, r.serves)}
	for id, a := range r.admissions {
		errs = append(errs, s.admit(id, *a))
	}
	if err := errors.Join(append(errs, s.apply(ctx))...); err != nil {
		return wasWrong, err
	}
	r.generation, r.listing = after+1, ""
	if wasWrong {
		slog.Warn("the buffers' firewall rules were removed or changed, and have been put back", "table", table)
	}
	if err := r.endForbiddenConnections(); err != nil {
		slog.Error("connections that were made while the firewall was open may still be open", "error", err)
	}
	return wasWrong, nil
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
	// What an event says does not matter, nor that some were lost. The second and later
	// ones of a transaction find the count of transactions unchanged, and cost nothing.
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
	switch wasWrong, err := wanted.restore(ctx); {
	case wasWrong && err != nil:
		return []model.Finding{{Check: "firewall", Problem: "rules that close the buffers' ports are missing, and cannot be put back: " + err.Error(), Fix: fix}}
	case wasWrong:
		return []model.Finding{{Check: "firewall", Problem: "rules that close the buffers' ports were missing until now", Fix: fix}}
	case err != nil:
		return []model.Finding{{Check: "firewall", Problem: "the rules that close the buffers' ports may be missing: " + err.Error(), Fix: "see that nft works for root"}}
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
		attributes, _ := nl.ParseRouteAttr(answer[nl.SizeofNfgenmsg:]) // then there are none
		for _, attribute := range attributes {
			if attribute.Attr.Type == unix.NFTA_GEN_ID {
				return binary.BigEndian.Uint32(attribute.Value), nil
			}
		}
	}
	return 0, errors.New("the kernel does not count nftables transactions")
}
