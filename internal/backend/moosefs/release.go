package moosefs

import (
	"context"
	"errors"
	"fmt"
	"time"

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
	process, err := c.find()
	if process == noProcess {
		return err
	}
	key := fmt.Sprint(c.path, " ", process.pid)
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
				failures.note(v.ID, releaseClosedFiles(process))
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
func releaseClosedFiles(client process) error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseLimit)
	defer cancel()
	var reporter thread
	if err := wait.Retry(ctx, time.Second, func() (err error) { reporter, err = reportingThread(client); return err }); err != nil {
		return err
	}
	// The numbers of a client that has ended may come to mean another process.
	for turns := 0; turns < turnsToRelease && !client.hasEnded(); time.Sleep(200 * time.Microsecond) {
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("its reports are held up: %w", err)
		}
		if reporter.isAsleep() {
			if err := reporter.wake(); err != nil {
				return err
			}
			turns++
		}
	}
	return nil
}

// reportingThread finds the first sleeping thread that blocks no signal. The client's other sleepers block several.
func reportingThread(client process) (thread, error) {
	asleep, err := client.sleepers()
	for _, t := range asleep {
		if blocked, known := t.status("SigBlk", 16); known && blocked == 0 {
			return t, nil
		}
	}
	return thread{}, errors.Join(errors.New("mfsmount has no thread that waits to report"), err)
}
