package moosefs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
)

// A client claims a file until its eleventh report after the file was closed, and reports
// once in 61 turns of a thread that sleeps a second in each. Neither number is a setting.
// But a signal ends such a sleep, so dacd can take the thread through those minutes in a
// second. The client alone still decides what is open, by its own count.
const turnsToRelease = 12 * 61

// watchClient runs until a mount's client ends. Whenever the volume's monitor starts a new round, it has
// the client release its closed files. It also checks whether programs were told of writes that the client dropped.
func (b *Backend) watchClient(c client, v protocol.Volume) error {
	process, pid, err := c.findWithPID()
	if process == noProcess {
		return err
	}
	key := fmt.Sprint(c.path, " ", pid)
	if _, watched := b.watched.LoadOrStore(key, true); watched {
		process.release()
		return nil
	}
	go func() {
		defer b.watched.Delete(key)
		defer process.release()
		failures := failureLog{task: "make a MooseFS client let go of deleted files"}
		var answered uint32
		var pause time.Duration
		for ; !process.hasEnded(); time.Sleep(pause) {
			if c.hasLoggedLately() {
				ctx := context.Background()
				_ = b.withLock(ctx, c.path, func() error { c.noteHeardDrops(ctx); return nil }) // only ctx could fail it
			}
			began := time.Now()
			round, err := readRound(v)
			// The nodes of a wide job slow down together when the master does.
			pause = min(max(pollEvery, 100*time.Since(began)), releaseLimit/4)
			if err != nil || round == answered { // the client itself reports a master that is away
				continue
			}
			answered = round
			if round > 0 && !process.hasEnded() {
				failures.note(v.ID, releaseClosedFiles(process, pid))
			}
		}
	}()
	return nil
}

func readRound(v protocol.Volume) (uint32, error) {
	conn, err := dialMaster(context.Background(), masterAddress(v, clientPort))
	if err != nil {
		return 0, err
	}
	defer conn.close()
	list, err := conn.chunkserverList()
	return list[masterAddress(v, roomDummy)].chunks, err
}

// releaseClosedFiles makes a client withdraw its claims on all the files that are closed.
func releaseClosedFiles(client process, pid int) error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseLimit)
	defer cancel()
	var tid int
	if err := wait.Retry(ctx, time.Second, func() (err error) { tid, err = reportingThread(pid); return err }); err != nil {
		return err
	}
	// The numbers of a client that has ended may come to mean another process.
	for turns := 0; turns < turnsToRelease && !client.hasEnded(); time.Sleep(200 * time.Microsecond) {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("its reports are held up: %w", err)
		}
		if isAsleep(pid, tid) {
			if err := unix.Tgkill(pid, tid, wakeSignal); err != nil {
				return err
			}
			turns++
		}
	}
	return nil
}

// reportingThread finds the first sleeping thread that blocks no signal. The client's other sleepers block several.
func reportingThread(pid int) (int, error) {
	asleep, err := sleepers(pid)
	for _, s := range asleep {
		if s.blocks == 0 {
			return s.tid, nil
		}
	}
	return 0, errors.Join(errors.New("mfsmount has no thread that waits to report"), err)
}
