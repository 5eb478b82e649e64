package moosefs

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

// The few requests that set up a volume are sent straight to the master. The
// mfs* tools would need the client's tools port, which is open to every user.

// Request types. A client's answer has the next number.
const (
	registerChunkserver = 100
	chunkserverAck      = 104
	registerClient      = 400
	setTrashTime        = 444
	setGoal             = 448
	controlQuota        = 476
	listChunkservers    = 500
	describeMaster      = 510
	commandChunkserver  = 524
)

const (
	// protocolVersion is 3.0.117, as MooseFS packs it.
	protocolVersion = uint32(3<<16 | 117<<1)
	// clientGreeting is the same for all clients, and no secret.
	clientGreeting = "DjI1GAQDULI5d2YjA26ypc3ovkhjvhciTQVx3CS4nYgtBoUcsljiVpsErJENHaw0"
	topInode       = uint32(1)
	maxAnswer      = 1 << 20
	// dialLimit is short, because a new attempt is quicker than TCP's own after a firewall opens.
	dialLimit   = time.Second
	answerLimit = 30 * time.Second
)

var errStrangeAnswer = wait.Final(errors.New("the master's answer is not that of MooseFS 3.0; install that version"))

// A master is a connection to one of a master's ports.
type master struct {
	conn    io.ReadWriter
	close   func()
	session []byte
}

func dialMaster(ctx context.Context, address string) (*master, error) {
	conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp4", address)
	if err != nil {
		return nil, fmt.Errorf("reach the buffer's master: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	context.AfterFunc(ctx, func() { conn.Close() })
	return &master{conn: conn, close: cancel}, nil
}

func (m *master) send(request uint32, fields ...any) error {
	packet := make([]byte, 8)
	for _, field := range fields {
		var err error
		if packet, err = binary.Append(packet, binary.BigEndian, field); err != nil {
			return err
		}
	}
	binary.BigEndian.PutUint32(packet, request)
	binary.BigEndian.PutUint32(packet[4:], uint32(len(packet)-8))
	_, err := m.conn.Write(packet)
	return err
}

// ask sends a request and returns the body of its answer.
func (m *master) ask(request, answer uint32, fields ...any) ([]byte, error) {
	if err := m.send(request, fields...); err != nil {
		return nil, err
	}
	for {
		var header struct{ Type, Length uint32 }
		if err := binary.Read(m.conn, binary.BigEndian, &header); err != nil {
			return nil, fmt.Errorf("read the master's answer: %w", err)
		}
		if header.Length > maxAnswer {
			return nil, errStrangeAnswer
		}
		body := make([]byte, header.Length)
		if _, err := io.ReadFull(m.conn, body); err != nil {
			return nil, fmt.Errorf("read the master's answer: %w", err)
		}
		if header.Type == answer {
			return body, nil
		}
	}
}

// prove answers a challenge of 32 bytes.
func prove(challenge, secret []byte) [md5.Size]byte {
	return md5.Sum(slices.Concat(challenge[:16], secret, challenge[16:]))
}

func (m *master) register(step uint8, fields ...any) ([]byte, error) {
	return m.ask(registerClient, registerClient+1, append([]any{[]byte(clientGreeting), step}, fields...)...)
}

func (m *master) logIn(password string) error {
	const getChallenge, newSession = 1, 2
	challenge, err := m.register(getChallenge)
	if err != nil {
		return err
	}
	if len(challenge) != 32 {
		return errStrangeAnswer
	}
	digest := md5.Sum([]byte(password))
	name, path := []byte("dacd\x00"), []byte("/\x00")
	answer, err := m.register(newSession, protocolVersion, uint32(len(name)), name, uint32(len(path)), path, prove(challenge, digest[:]))
	switch {
	case err != nil:
		return err
	case len(answer) == 1:
		return wait.Final(fmt.Errorf("the master refuses this host's key for the buffer (MooseFS status %d)", answer[0]))
	case len(answer) < 16:
		return errStrangeAnswer
	}
	m.session = answer[4:16] // its number, and the file system's
	return nil
}

func (m *master) logOut() error {
	const closeSession = 6
	_, err := m.register(closeSession, m.session)
	return err
}

// changeTop changes a setting of the top directory, which all new files inherit.
func (m *master) changeTop(setting string, request uint32, fields ...any) error {
	const messageID = uint32(1)
	answer, err := m.ask(request, request+1, append([]any{messageID, topInode}, fields...)...)
	if err == nil && len(answer) == 5 && answer[4] != 0 {
		err = fmt.Errorf("MooseFS status %d", answer[4])
	}
	if err != nil {
		return fmt.Errorf("set the %s: %w", setting, err)
	}
	return nil
}

const (
	asRoot  = uint32(0)
	exactly = uint8(0)
)

func (m *master) keepOneCopy() error { return m.changeTop("goal", setGoal, asRoot, uint8(1), exactly) }

func (m *master) keepNoTrash() error {
	return m.changeTop("trash time", setTrashTime, asRoot, uint32(0), exactly)
}

// showCapacity sets a soft quota whose grace never ends: df shows it, and nothing
// enforces it. A quota counts each hard link in full, and holes inside chunks.
func (m *master) showCapacity(capacity buffer.Size) error {
	const softSize, twentyYears = uint8(4), uint32(20 * 365 * 24 * 3600)
	type limits struct {
		Inodes                 uint32
		Length, Size, RealSize uint64
	}
	return m.changeTop("quota", controlQuota, softSize, twentyYears, limits{Size: uint64(capacity)}, limits{})
}

// chunkserverSizes returns the size of each chunkserver by address, which is zero while it is away.
func (m *master) chunkserverSizes() (map[string]buffer.Size, error) {
	const entrySize, ipAt, portAt, totalAt = 69, 4, 8, 20
	answer, err := m.ask(listChunkservers, listChunkservers+1)
	if err != nil {
		return nil, err
	}
	if len(answer)%entrySize != 0 {
		return nil, errStrangeAnswer
	}
	sizes := map[string]buffer.Size{}
	for entry := range slices.Chunk(answer, entrySize) {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte(entry[ipAt:])), binary.BigEndian.Uint16(entry[portAt:]))
		sizes[address.String()] += buffer.Size(binary.BigEndian.Uint64(entry[totalAt:]))
	}
	return sizes, nil
}

// room returns the chunkservers' total size, and what is free beyond the
// reserve. The master works them out once a second.
func (m *master) room() (total, free buffer.Size, err error) {
	const totalAt, freeAt = 28, 36
	answer, err := m.ask(describeMaster, describeMaster+1)
	if err != nil {
		return 0, 0, err
	}
	if len(answer) < freeAt+8 {
		return 0, 0, errStrangeAnswer
	}
	return buffer.Size(binary.BigEndian.Uint64(answer[totalAt:])), buffer.Size(binary.BigEndian.Uint64(answer[freeAt:])), nil
}

// forgetChunkserver strikes one that is away from the master's list.
func (m *master) forgetChunkserver(address netip.AddrPort) error {
	const remove = uint8(0)
	_, err := m.ask(commandChunkserver, commandChunkserver+1, remove, address.Addr().As4(), address.Port())
	return err
}

// enrolChunkserver registers an empty chunkserver.
func (m *master) enrolChunkserver(address netip.AddrPort, password string) error {
	const begin, end, accepted, challenged = uint8(60), uint8(62), 0, 3
	facts := struct {
		Version       uint32
		IP            [4]byte
		Port, Timeout uint16
		IDAndSpace    [42]byte
	}{Version: protocolVersion, IP: address.Addr().As4(), Port: address.Port()}
	answer, err := m.ask(registerChunkserver, chunkserverAck, begin, facts)
	if err != nil {
		return err
	}
	if len(answer) != 33 || answer[0] != challenged {
		return errStrangeAnswer
	}
	answer, err = m.ask(registerChunkserver, chunkserverAck, begin, prove(answer[1:], []byte(password)), facts)
	if err != nil {
		return err
	}
	if len(answer) == 0 || answer[0] != accepted {
		return errStrangeAnswer
	}
	return m.send(registerChunkserver, end)
}
