package moosefs

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// Requests are sent straight to the master. The mfs* tools would need the
// client's tools port, which is open to every user.

// Request types. A client's answer has the next number.
const (
	registerChunkserver = 100
	reportSpace         = 101
	reportLoad          = 103
	chunkserverAck      = 104
	registerClient      = 400
	lookUp              = 406
	setAttributes       = 410
	endWrite            = 436
	getTrashTime        = 442
	setTrashTime        = 444
	setGoal             = 448
	listTrash           = 450
	describeDeleted     = 452
	purgeFile           = 460
	truncateFile        = 464
	controlQuota        = 476
	listChunkservers    = 500
	listSessions        = 508
	describeMaster      = 510
	countChunks         = 516
	commandChunkserver  = 524
	commandSession      = 526
	listOpenFiles       = 532
	listDrives          = 600
)

const (
	// protocolVersion is 3.0.117, as MooseFS packs it.
	protocolVersion = uint32(3<<16 | 117<<1)
	// clientGreeting is the same for all clients, and no secret.
	clientGreeting = "DjI1GAQDULI5d2YjA26ypc3ovkhjvhciTQVx3CS4nYgtBoUcsljiVpsErJENHaw0"
	topInode       = uint32(1)
	// messageID is echoed in an answer. Answers come in order, so one number serves all.
	messageID = uint32(1)
	// maxAnswer has room for a list of some ten million deleted files.
	maxAnswer = 1 << 30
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
	// actsAs is whom the session's export makes of everybody, if it does.
	actsAs model.User
}

func dialMaster(ctx context.Context, address string) (*master, error) {
	conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp4", address)
	if err != nil {
		return nil, fmt.Errorf("reach the buffer's master: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	return &master{conn: timedConn{conn}, close: cancel}, nil
}

// A timedConn gives the master answerLimit, from each request, to answer.
type timedConn struct{ net.Conn }

func (c timedConn) Write(data []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(answerLimit)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

func (m *master) send(request uint32, fields ...any) error {
	packet := make([]byte, 8)
	for _, field := range fields {
		var err error
		packet, err = binary.Append(packet, binary.BigEndian, field)
		if err != nil {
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
	return m.receive(answer)
}

// receive passes over packets of other types.
func (m *master) receive(answer uint32) ([]byte, error) {
	for {
		var header struct{ Type, Length uint32 }
		if err := binary.Read(m.conn, binary.BigEndian, &header); err != nil {
			return nil, fmt.Errorf("read the master's answer: %w", err)
		}
		if header.Length > maxAnswer {
			return nil, errStrangeAnswer
		}
		var body bytes.Buffer
		if _, err := io.CopyN(&body, m.conn, int64(header.Length)); err != nil {
			return nil, fmt.Errorf("read the master's answer: %w", err)
		}
		if header.Type == answer {
			return body.Bytes(), nil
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

// logIn opens a session on the file system.
func (m *master) logIn(password string) error {
	const newSession = 2
	path := []byte("/\x00")
	return m.openSession(newSession, password, uint32(len(path)), path)
}

// logInToTrash opens a session that sees deleted files, and no others.
func (m *master) logInToTrash(password string) error {
	const newMetaSession = 5
	return m.openSession(newMetaSession, password)
}

func (m *master) openSession(step uint8, password string, where ...any) error {
	const getChallenge = 1
	challenge, err := m.register(getChallenge)
	if err != nil {
		return err
	}
	if len(challenge) != 32 {
		return errStrangeAnswer
	}
	digest := md5.Sum([]byte(password))
	name := []byte("dacd\x00")
	// If no session is named, the master hands over that of a mount on this host which is reconnecting, and so breaks the mount.
	const noSession = uint32(0)
	who, proof := []any{protocolVersion, uint32(len(name)), name}, []any{noSession, prove(challenge, digest[:])}
	answer, err := m.register(step, slices.Concat(who, where, proof)...)
	switch {
	case err != nil:
		return err
	case len(answer) == 1:
		return wait.Final(fmt.Errorf("the master refuses this host's key for the buffer (MooseFS status %d)", answer[0]))
	case len(answer) < 16:
		return errStrangeAnswer
	}
	m.session = answer[4:16] // its number, and the file system's
	const mappedAt = 27      // a session on the trash has no such part
	if len(answer) >= mappedAt+8 {
		m.actsAs = model.User{UID: binary.BigEndian.Uint32(answer[mappedAt:]), GID: binary.BigEndian.Uint32(answer[mappedAt+4:])}
	}
	return nil
}

func (m *master) logOut() error {
	const closeSession = 6
	_, err := m.register(closeSession, m.session)
	return err
}
