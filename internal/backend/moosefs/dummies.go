package moosefs

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"dataaccelerator/internal/model"
)

// A master has no setting for "wait" or "give up". It decides by its list of chunkservers,
// so dacd controls it with dummy entries that have no daemon behind them. Each dummy takes
// the address of one of the master's own ports, where no real chunkserver can be.
const (
	// absentDummy never connects. The master passes over a chunkserver unless it has
	// 640MiB free for each chunk being written to it. If that leaves none, it answers
	// "no space", however empty the volume is; but while a chunkserver is away, it answers
	// "try again". For the same reason it then never calls a chunk lost.
	absentDummy = metaloggerPort
	// roomDummy offers room, so that the master does not find the volume full. It calls
	// itself overloaded, so it is given no chunk, and writers wait instead.
	roomDummy = chunkserverPort
	// overrunDummy carries a message between servers. One whose slice has used up its
	// margin adds it to the list. The first slice's host sees it there, and removes it.
	overrunDummy = clientPort
)

// connectAs registers one of the dummies.
func (p part) connectAs(ctx context.Context, dummy int) (*master, error) {
	address, err := netip.ParseAddrPort(masterAddress(p.Volume, dummy))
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

// addDummy leaves a dummy on the master's list, as a chunkserver that is away.
func (p part) addDummy(ctx context.Context, dummy int) error {
	conn, err := p.connectAs(ctx, dummy)
	if err == nil {
		conn.close()
	}
	return err
}

// removeDummy takes a dummy off the master's list.
func (p part) removeDummy(conn *master, dummy int) error {
	address, err := netip.ParseAddrPort(masterAddress(p.Volume, dummy))
	if err != nil {
		return err
	}
	return conn.forgetChunkserver(address)
}

// dummySize makes the master give new chunks to chunkservers of equal size in turn. It ranks each by how long that
// has waited, scaled by the size of all over its own, and by how many chunks it is writing. Unless the first
// outweighs the second, the server with the luckier connections gets more chunks, and every later read waits for it.
const dummySize = model.Size(1 << 60)

// A roomOffer is roomDummy's connection. If it ends, as it does when dacd dies, the master counts only the real room.
type roomOffer struct {
	conn *master
	// ended is closed when the connection has failed.
	ended chan struct{}
}

// update tells the master how much room is offered. It reports round as roomDummy's number of
// chunks, which is where the other hosts read it: see watchClient.
func (l *roomOffer) update(ctx context.Context, p part, room model.Size, round uint32) error {
	if l.conn != nil {
		select {
		case <-l.ended:
			l.conn = nil
		default:
		}
	}
	if l.conn == nil {
		conn, err := p.connectAs(ctx, roomDummy)
		if err != nil {
			return err
		}
		*l = roomOffer{conn, make(chan struct{})}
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
	var size model.Size
	if room > 0 {
		size = max(dummySize, room)
	}
	return l.conn.send(reportSpace, uint64(size-room), uint64(size), round, [20]byte{})
}
