package moosefs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

// changeTop changes a setting of the top directory, which all new files inherit.
func (m *master) changeTop(setting string, request uint32, fields ...any) error {
	answer, err := m.ask(request, request+1, append([]any{messageID, topInode}, fields...)...)
	if err == nil && len(answer) == 5 && answer[4] != 0 {
		err = fmt.Errorf("MooseFS status %d", answer[4])
	}
	if err != nil {
		return fmt.Errorf("set the %s: %w", setting, err)
	}
	return nil
}

const asRoot = uint32(0)

func (m *master) keepOneCopy() error {
	const exactly = uint8(0)
	return m.changeTop("goal", setGoal, asRoot, uint8(1), exactly)
}

// keepTrash sends every deleted file to the trash, for so long that only dacd empties it.
// It reaches the whole tree, because the first release made volumes without a trash.
func (m *master) keepTrash() error {
	const recursively, month = uint8(4), 30 * 24 * time.Hour
	// The master serves nobody while it walks the tree, so that is done once, and not at each start.
	const topAlone, timeAt = uint8(0), 12
	answer, err := m.ask(getTrashTime, getTrashTime+1, messageID, topInode, topAlone)
	if err != nil || len(answer) >= timeAt+4 && binary.BigEndian.Uint32(answer[timeAt:]) == uint32(month.Seconds()) {
		return err
	}
	return m.changeTop("trash time", setTrashTime, asRoot, uint32(month.Seconds()), recursively)
}

// showCapacity sets a soft quota whose grace never ends: df shows it, and nothing
// enforces it. A quota counts each hard link in full, and holes inside chunks.
func (m *master) showCapacity(capacity model.Size) error {
	const softSize, twentyYears = uint8(4), uint32(20 * 365 * 24 * 3600)
	type limits struct {
		Inodes                 uint32
		Length, Size, RealSize uint64
	}
	return m.changeTop("quota", controlQuota, softSize, twentyYears, limits{Size: uint64(capacity)}, limits{})
}

// chown gives an entry of the top directory to a user.
func (m *master) chown(name string, owner model.User) error {
	const groups, uidAndGID, notOpen = uint32(1), uint8(4 | 8), uint8(0)
	answer, err := m.ask(lookUp, lookUp+1, messageID, topInode, uint8(len(name)), []byte(name), asRoot, groups, asRoot)
	if err == nil && len(answer) > 5 {
		inode := answer[4:8]
		var unchangedTimesAndFlags [10]byte
		answer, err = m.ask(setAttributes, setAttributes+1, messageID, inode, notOpen, asRoot, groups, asRoot,
			uidAndGID, uint16(0), owner.UID, owner.GID, unchangedTimesAndFlags)
	}
	if err == nil && len(answer) <= 5 {
		err = fmt.Errorf("MooseFS status %d", answer[min(4, len(answer)):])
	}
	if err != nil {
		return fmt.Errorf("give %s to its owner: %w", name, err)
	}
	return nil
}

// A listing is what the master knows of a chunkserver. All of it is zero while that is away.
type listing struct {
	total, used model.Size
	chunks      uint32
}

// chunkserverList returns the master's list, by address.
func (m *master) chunkserverList() (map[string]listing, error) {
	const entrySize, ipAt, portAt, usedAt, totalAt, chunksAt = 69, 4, 8, 12, 20, 28
	answer, err := m.ask(listChunkservers, listChunkservers+1)
	if err != nil {
		return nil, err
	}
	if len(answer)%entrySize != 0 {
		return nil, errStrangeAnswer
	}
	list := map[string]listing{}
	for entry := range slices.Chunk(answer, entrySize) {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte(entry[ipAt:])), binary.BigEndian.Uint16(entry[portAt:]))
		list[address.String()] = listing{sizeAt(entry, totalAt), sizeAt(entry, usedAt), binary.BigEndian.Uint32(entry[chunksAt:])}
	}
	return list, nil
}

// ownListing asks a chunkserver for the figures that it has yet to report, and whether a slice is marked for removal.
func (m *master) ownListing() (sum listing, marked bool, _ error) {
	const usedAt, totalAt, markedFlag = 13, 21, 1 // in what follows a slice's path
	answer, err := m.ask(listDrives, listDrives+1)
	for err == nil && len(answer) >= 3 {
		start, end := 3+int(answer[2]), 2+int(binary.BigEndian.Uint16(answer))
		if end > len(answer) || start+totalAt+8 > end {
			return sum, false, errStrangeAnswer
		}
		entry := answer[start:end]
		marked = marked || entry[0]&markedFlag != 0
		sum.used += sizeAt(entry, usedAt)
		sum.total += sizeAt(entry, totalAt)
		answer = answer[end:]
	}
	return sum, marked, err
}

func sizeAt(data []byte, offset int) model.Size {
	return model.Size(binary.BigEndian.Uint64(data[offset:]))
}

// totals are a master's sums. It works out the first two once a second, and includes roomDummy's offer.
type totals struct {
	size model.Size
	// available is what is free beyond the reserve. At zero, users' writes fail.
	available model.Size
	// trash is the length of the trashFiles.
	trash      model.Size
	trashFiles uint32
}

func (m *master) totals() (totals, error) {
	const totalAt, availableAt, trashAt, trashFilesAt = 28, 36, 52, 60
	answer, err := m.ask(describeMaster, describeMaster+1)
	if err != nil {
		return totals{}, err
	}
	if len(answer) < trashFilesAt+4 {
		return totals{}, errStrangeAnswer
	}
	return totals{
		size: sizeAt(answer, totalAt), available: sizeAt(answer, availableAt),
		trash: sizeAt(answer, trashAt), trashFiles: binary.BigEndian.Uint32(answer[trashFilesAt:]),
	}, nil
}

// chunkCounts returns how many chunks belong to no file and await deletion, and
// how many belong to a file but are on none of the chunkservers that are present.
func (m *master) chunkCounts() (unused, missing uint32, err error) {
	const allCopies = uint8(0)
	answer, err := m.ask(countChunks, countChunks+1, allCopies)
	if err != nil {
		return 0, 0, err
	}
	var byGoalAndCopies [11][11]uint32
	if _, err := binary.Decode(answer, binary.BigEndian, &byGoalAndCopies); err != nil {
		return 0, 0, errStrangeAnswer
	}
	return byGoalAndCopies[0][1], byGoalAndCopies[1][0], nil
}

// forgetChunkserver removes one that is away from the master's list.
func (m *master) forgetChunkserver(address netip.AddrPort) error {
	const remove = uint8(0)
	_, err := m.ask(commandChunkserver, commandChunkserver+1, remove, address.Addr().As4(), address.Port())
	return err
}

// enrolChunkserver registers this connection as an empty chunkserver.
func (m *master) enrolChunkserver(address netip.AddrPort, password string) error {
	const begin, end, accepted, challenged = uint8(60), uint8(62), 0, 3
	facts := struct {
		Version       uint32
		IP            [4]byte
		Port, Timeout uint16
		IDAndSpace    [42]byte
	}{Version: protocolVersion, IP: address.Addr().As4(), Port: address.Port(), Timeout: uint16(answerLimit.Seconds())}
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
