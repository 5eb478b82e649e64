package moosefs

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"dataaccelerator/internal/model"
)

type (
	inode     uint32
	sessionID uint32
)

// trash lists the deleted files.
func (m *master) trash() ([]inode, error) {
	answer, err := m.ask(listTrash, listTrash+1, messageID)
	if err != nil {
		return nil, err
	}
	if len(answer) < 4 {
		return nil, errStrangeAnswer
	}
	var files []inode
	for rest := answer[4:]; len(rest) > 0; {
		inodeAt := 1 + int(rest[0]) // after the name and its length
		if len(rest) < inodeAt+4 {
			return nil, errStrangeAnswer
		}
		files = append(files, inode(binary.BigEndian.Uint32(rest[inodeAt:])))
		rest = rest[inodeAt+4:]
	}
	return files, nil
}

// A claim is a client's report to the master that it has a file open, or had it open lately.
type claim struct {
	session sessionID
	file    inode
}

func (m *master) claims() ([]claim, error) {
	const allSessions, entrySize = uint32(0), 8
	answer, err := m.ask(listOpenFiles, listOpenFiles+1, allSessions)
	if err != nil {
		return nil, err
	}
	if len(answer)%entrySize != 0 {
		return nil, errStrangeAnswer
	}
	claims := make([]claim, 0, len(answer)/entrySize)
	for entry := range slices.Chunk(answer, entrySize) {
		claims = append(claims, claim{sessionID(binary.BigEndian.Uint32(entry)), inode(binary.BigEndian.Uint32(entry[4:]))})
	}
	return claims, nil
}

// A session is one mount's, as the master knows it.
type session struct {
	id        sessionID
	address   netip.Addr
	connected bool
	claims    uint32
}

// sessions lists the mounts that have not logged out.
func (m *master) sessions() ([]session, error) {
	const withDisconnected = uint8(2)
	const ipAt, claimsAt, socketsAt, expiryAt, headSize, settingsSize = 4, 12, 16, 17, 21, 27
	answer, err := m.ask(listSessions, listSessions+1, withDisconnected)
	if err != nil {
		return nil, err
	}
	if len(answer) < 2 {
		return nil, errStrangeAnswer
	}
	rest := answer[2:]
	short := false
	take := func(n int) []byte {
		short = short || n > len(rest)
		if short {
			return make([]byte, headSize)
		}
		part := rest[:n]
		rest = rest[n:]
		return part
	}
	text := func() string { return string(take(int(binary.BigEndian.Uint32(take(4))))) }
	var all []session
	for len(rest) > 0 {
		head := take(headSize)
		_, path := text(), text()
		take(settingsSize + 2*4*int(binary.BigEndian.Uint16(answer))) // two sets of counters follow the settings
		if short {
			return nil, errStrangeAnswer
		}
		if path != trashPath && binary.BigEndian.Uint32(head[expiryAt:]) != 0 {
			all = append(all, session{
				id: sessionID(binary.BigEndian.Uint32(head)), address: netip.AddrFrom4([4]byte(head[ipAt:])),
				connected: head[socketsAt] > 0, claims: binary.BigEndian.Uint32(head[claimsAt:]),
			})
		}
	}
	return all, nil
}

// endSession drops a disconnected session, with its claims and locks.
func (m *master) endSession(id sessionID) error {
	const remove = uint8(0)
	_, err := m.ask(commandSession, commandSession+1, remove, id)
	return err
}

// purge takes files out of the trash. The master keeps one that a client claims after all.
func (m *master) purge(files []inode) error {
	for batch := range slices.Chunk(files, 1000) {
		for _, file := range batch {
			if err := m.send(purgeFile, messageID, file); err != nil {
				return err
			}
		}
		for range batch {
			if _, err := m.receive(purgeFile + 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// deletedLength is zero for a file that is not in the trash.
func (m *master) deletedLength(file inode) (model.Size, error) {
	const lengthAt = 31
	answer, err := m.ask(describeDeleted, describeDeleted+1, messageID, file)
	if err != nil || len(answer) < lengthAt+8 {
		return 0, err
	}
	return sizeAt(answer, lengthAt), nil
}

// truncateDeleted reports whether the master did it. It cannot while the chunk's server is away.
func (m *master) truncateDeleted(file inode, length model.Size) (done bool, err error) {
	const opened, groups = uint8(1), uint32(1)
	answer, err := m.ask(truncateFile, truncateFile+1, messageID, file, opened, asRoot, groups, asRoot, uint64(length))
	return len(answer) > 5, err
}
