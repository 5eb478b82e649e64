package moosefs

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"dataaccelerator/internal/model"
)

// A master has no setting for "wait" or "give up". It goes by its list of chunkservers,
// so dacd steers it with entries that stand for no daemon. Each borrows the address of
// one of the master's own ports, where no real chunkserver can be.
const (
	// The absentee never connects. The master passes over a chunkserver unless it has
	// 640MiB free for each chunk being written to it. If that leaves none, it answers
	// "no space", however empty the volume is; but while a chunkserver is away, it answers
	// "try again". For the same reason it then never calls a chunk lost.
	absentee = metaloggerPort
	// The lender offers room, so that the master does not find the volume full. It calls
	// itself overloaded, so it is given no chunk, and writers wait instead.
	lender = chunkserverPort
	// The alarm is listed by any server whose slice is overrun, and struck off by the leading one.
	alarm = clientPort
)

// connectAs registers one of the stand-ins.
func (p part) connectAs(ctx context.Context, standIn int) (*master, error) {
	address, err := netip.ParseAddrPort(masterAddress(p.Volume, standIn))
	if err != nil {
		return nil, err
	}
	conn, err := dialMaster(ctx, masterAddress(p.Volume, chunkserverPort))
	if err != nil {
		return nil, err
	}
	if err := conn.enrolChunkserver(address, p.serverKey()); err != nil {
		conn.close()
		return nil, fmt.Errorf("list %s as a chunkserver: %w", address, err)
	}
	return conn, nil
}

// list leaves a stand-in on the master's list, as a chunkserver that is away.
func (p part) list(ctx context.Context, standIn int) error {
	conn, err := p.connectAs(ctx, standIn)
	if err == nil {
		conn.close()
	}
	return err
}

// strike takes a stand-in off the master's list.
func (p part) strike(conn *master, standIn int) error {
	address, err := netip.ParseAddrPort(masterAddress(p.Volume, standIn))
	if err != nil {
		return err
	}
	return conn.forgetChunkserver(address)
}

// A loan is the lender's connection. If it ends, as with dacd, the master goes by the real room.
type loan struct {
	conn *master
	// ended is closed when the connection has failed.
	ended chan struct{}
}

// offer tells the master how much is lent. Clients read round as the lender's number of chunks.
func (l *loan) offer(ctx context.Context, p part, room model.Size, round uint32) error {
	if l.conn != nil {
		select {
		case <-l.ended:
			l.conn = nil
		default:
		}
	}
	if l.conn == nil {
		conn, err := p.connectAs(ctx, lender)
		if err != nil {
			return err
		}
		*l = loan{conn, make(chan struct{})}
		go func(ended chan struct{}) {
			_, _ = io.Copy(io.Discard, conn.conn) // the master sends only signs of life
			conn.close()
			close(ended)
		}(l.ended)
	}
	const overloaded = uint8(2)
	if err := l.conn.send(reportLoad, uint32(0), overloaded); err != nil {
		return err
	}
	return l.conn.send(reportSpace, uint64(0), uint64(room), round, [20]byte{})
}
