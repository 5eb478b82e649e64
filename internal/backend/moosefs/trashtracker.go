package moosefs

import "time"

// reportPeriod is more than the minute after which every client sends its claims anew.
const reportPeriod = 75 * time.Second

// A trashView is a master's lists at one moment. They are read in this order.
type trashView struct {
	at       time.Time
	files    []inode
	sessions []sessionID
	claims   []claim
}

// A trashTracker decides which deleted files no process has open. Its zero value is ready.
//
// That nobody claims a file is not enough: a client's report leaves out a file that is
// being opened at that moment, and only the next report puts it back. So a file is
// free once every client has reported since it was deleted, and none claims it.
type trashTracker struct {
	last time.Time
	// deleted holds when each file was first seen in the trash.
	deleted map[inode]time.Time
	clients map[sessionID]clientRecord
	// onTrash holds the last view's claims on deleted files.
	onTrash map[claim]bool
}

type clientRecord struct {
	claims int
	// reportedSince is a time after which the client is known to have reported.
	reportedSince time.Time
}

// update returns the files that are free, and whether others lack only their clients' reports.
func (t *trashTracker) update(v trashView) (free []inode, unconfirmed bool) {
	deleted := make(map[inode]time.Time, len(v.files))
	for _, file := range v.files {
		deleted[file] = t.deleted[file]
		if deleted[file].IsZero() {
			deleted[file] = v.at
		}
	}
	counts := map[sessionID]int{}
	claimed := map[inode]bool{}
	onTrash := map[claim]bool{}
	for _, c := range v.claims {
		counts[c.session]++
		if _, inTrash := deleted[c.file]; inTrash {
			claimed[c.file] = true
			onTrash[c] = true
		}
	}
	// The master does not say when a client reported, but only a report withdraws a claim.
	withdrew := map[sessionID]bool{}
	for c := range t.onTrash {
		if _, inTrash := deleted[c.file]; inTrash && !onTrash[c] {
			withdrew[c.session] = true
		}
	}
	clients := map[sessionID]clientRecord{}
	allReportedSince := v.at
	for _, id := range v.sessions {
		record, known := t.clients[id]
		if !known || withdrew[id] || counts[id] < record.claims { // a new client has never seen the older files
			record.reportedSince = t.last
		}
		record.claims = counts[id]
		clients[id] = record
		if record.reportedSince.Before(allReportedSince) {
			allReportedSince = record.reportedSince
		}
	}
	for _, file := range v.files {
		switch since := deleted[file]; {
		case claimed[file]:
		case !allReportedSince.Before(since) || v.at.Sub(since) > reportPeriod:
			free = append(free, file)
		default:
			unconfirmed = true
		}
	}
	*t = trashTracker{v.at, deleted, clients, onTrash}
	return free, unconfirmed
}
