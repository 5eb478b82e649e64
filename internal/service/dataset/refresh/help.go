package refresh

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/internal/transfer/mover"
)

// callInterval is how often the leader calls on its helpers, since any message may be lost.
const callInterval = 2 * time.Second

// A message is the body of a model.PeerMessage, and so part of the hosts' protocol.
// Without a Loan it is the leader's call, or a helper's answer to that.
type message struct {
	// Run differs each time that a leader starts, and so removes the packs of earlier runs.
	Run  string `json:"run"`
	Loan int    `json:"loan,omitempty"`

	Source []byte  `json:"source,omitempty"`
	Pieces []piece `json:"pieces,omitempty"`
	Rate   int64   `json:"rate,omitempty"`

	Result placement `json:"result,omitzero"`
}

func send(peers *mover.Peers, to string, m message) {
	body, _ := json.Marshal(m) // it has no field that can fail
	peers.Send(model.PeerMessage{Peer: to, Body: body})
}

// lead keeps each helper that answers supplied with batches.
func (f *fetch) lead(ctx context.Context) {
	run := rand.Text()
	send(f.Peers, "", message{Run: run})
	for calls := time.Tick(callInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-calls:
			send(f.Peers, "", message{Run: run})
		case received := <-f.Peers.Inbox:
			var m message
			if json.Unmarshal(received.Body, &m) != nil || m.Run != run {
				continue
			}
			for id, spans := range f.lend(received.Peer, m) {
				send(f.Peers, received.Peer, message{Run: run, Loan: id, Source: []byte(f.top), Pieces: f.piecesOf(spans), Rate: f.rateOfOneHost()})
			}
		}
	}
}

// lend takes a helper's message, and returns its new batches.
func (f *fetch) lend(host string, m message) map[int][]span {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.helpers[host] = true
	if m.Loan != 0 {
		f.barred[host] = !slices.ContainsFunc(m.Result.Pieces, func(p placed) bool { return p.Done })
		f.takeResult(host, m)
	}
	working := int64(1)
	for helper := range f.helpers {
		if !f.barred[helper] {
			working++
		}
	}
	f.hosts.Store(working)
	held := 0
	for _, l := range f.loans {
		if l.host == host {
			held++
		}
	}
	batches := map[int][]span{}
	for ; held < batchesAtOnce && len(f.fresh) > 0 && !f.barred[host]; held++ {
		f.lastLoan++
		batches[f.lastLoan] = cutBatch(&f.fresh)
		f.loans[f.lastLoan] = loan{batches[f.lastLoan], host, time.Now()}
	}
	return batches
}

// takeResult leaves to the leader what a helper has failed at, since only the leader's own failure counts. It needs the lock.
func (f *fetch) takeResult(host string, m message) {
	l, found := f.loans[m.Loan]
	if !found || l.host != host {
		return
	}
	delete(f.loans, m.Loan)
	for i, s := range l.spans {
		if i < len(m.Result.Pieces) && m.Result.Pieces[i].Done {
			f.record(s, m.Result.Pack, m.Result.Pieces[i])
			f.meter.Helped(host, s.length())
		} else {
			f.returned = append(f.returned, s)
		}
	}
}

// Help fetches the batches that another host's Run lends to this one, until ctx ends.
func Help(ctx context.Context, s store.Store, peers *mover.Peers, verify bool) {
	var h *helper
	defer func() { h.end() }()
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-peers.Inbox:
			var m message
			if json.Unmarshal(received.Body, &m) != nil {
				continue
			}
			if h == nil || h.run != m.Run {
				h.end()
				h = &helper{run: m.Run, peers: peers}
				h.start(ctx, s, verify)
			}
			h.working.Go(func() { h.answer(m) })
		}
	}
}

// A helper works for one run of a leader.
type helper struct {
	run     string
	peers   *mover.Peers
	meter   mover.Meter
	fetcher *fetcher
	stop    context.CancelFunc
	working sync.WaitGroup
}

func (h *helper) start(ctx context.Context, s store.Store, verify bool) {
	ctx, h.stop = context.WithCancel(ctx)
	h.fetcher = newFetcher(ctx, s, &h.meter, verify)
}

func (h *helper) end() {
	if h != nil {
		h.stop()
		h.working.Wait()
		h.fetcher.close()
	}
}

func (h *helper) answer(m message) {
	reply := message{Run: h.run, Loan: m.Loan}
	if m.Loan != 0 {
		reply.Result = h.fetch(m)
	}
	send(h.peers, "", reply)
}

func (h *helper) fetch(m message) placement {
	top, err := h.peers.Import(string(m.Source))
	if err != nil {
		return placement{}
	}
	h.meter.SetRate(m.Rate)
	buffer := h.fetcher.takeBuffer()
	defer func() { h.fetcher.buffers <- buffer }()
	p, _ := h.fetcher.place(h.fetcher.read(top, m.Pieces, buffer)) // the leader repeats a batch that has failed
	return p
}
