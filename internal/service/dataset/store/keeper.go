package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// KeeperArgument is the first argument that tells a program's main to call Keep.
const KeeperArgument = "dataset-keeper"

// filesDescriptor is the keeper's end of the socket over which open files pass.
const filesDescriptor = 3

// A Keeper is a Store whose Directory is in another process, which stays root when the caller becomes the user.
// That process touches no path of the user's, and ends with the caller.
type Keeper struct {
	mu       sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
	socket   int
}

// A request has one field set. Both ends are the same executable, so the format needs no version.
type request struct {
	Sweep, CreatePack bool
	Open              string
	// Commit comes with its catalog.
	Commit *Version
}

type reply struct {
	Holdings Holdings
	Version  Version
	// File names the one that comes with the reply.
	File  string
	Error string
	Errno syscall.Errno
}

// StartKeeper must be called while the process is still root.
func StartKeeper(d Directory) (*Keeper, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	defer theirs.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{os.Args[0], KeeperArgument}, Env: []string{}, ExtraFiles: []*os.File{theirs}}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the data set's keeper: %w", err)
	}
	k := &Keeper{requests: json.NewEncoder(requests), replies: json.NewDecoder(replies), socket: pair[0]}
	return k, k.requests.Encode(d)
}

// Sweep implements Store.
func (k *Keeper) Sweep() (Holdings, error) {
	r, _, err := k.ask(request{Sweep: true}, nil)
	return r.Holdings, err
}

// Open implements Store.
func (k *Keeper) Open(name string) (*os.File, error) {
	_, file, err := k.ask(request{Open: name}, nil)
	return file, err
}

// CreatePack implements Store.
func (k *Keeper) CreatePack() (*os.File, error) {
	_, file, err := k.ask(request{CreatePack: true}, nil)
	return file, err
}

// Commit implements Store.
func (k *Keeper) Commit(v Version, catalog *os.File) (Version, error) {
	r, _, err := k.ask(request{Commit: &v}, catalog)
	return r.Version, err
}

// A keeperError keeps the cause by which an outage is known.
type keeperError struct{ reply }

func (e keeperError) Error() string { return e.reply.Error }

func (e keeperError) Is(target error) bool {
	return e.Errno != 0 && errors.Is(e.Errno, target)
}

func (k *Keeper) ask(q request, with *os.File) (r reply, file *os.File, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if with != nil {
		err = sendFile(k.socket, with)
	}
	if err == nil {
		err = k.requests.Encode(q)
	}
	if err == nil {
		err = k.replies.Decode(&r)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("the data set's keeper has ended: %w", err)
	case r.Error != "":
		err = keeperError{r}
	case r.File != "":
		file, err = receiveFile(k.socket, r.File)
	}
	return r, file, err
}

// Keep is the keeper's process. It returns its exit status when its caller has gone.
func Keep() int {
	var d Directory
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	if err := requests.Decode(&d); err != nil {
		fmt.Fprintln(os.Stderr, KeeperArgument, "is only for the daemon to start")
		return 2
	}
	for {
		var q request
		if requests.Decode(&q) != nil {
			return 0
		}
		r, err := d.answer(q)
		if err != nil {
			r.Error = err.Error()
			r.Errno, _ = errors.AsType[syscall.Errno](err)
		}
		if replies.Encode(r) != nil {
			return 1
		}
	}
}

func (d Directory) answer(q request) (r reply, err error) {
	var file *os.File
	switch {
	case q.Sweep:
		r.Holdings, err = d.Sweep()
		return r, err
	case q.Commit != nil:
		file, err = receiveFile(filesDescriptor, "catalog")
	case q.CreatePack:
		file, err = d.CreatePack()
	default:
		file, err = d.Open(q.Open)
	}
	if err != nil {
		return r, err
	}
	defer file.Close()
	if q.Commit != nil {
		r.Version, err = d.Commit(*q.Commit, file)
		return r, err
	}
	r.File = filepath.Base(file.Name())
	return r, sendFile(filesDescriptor, file)
}

func sendFile(socket int, file *os.File) error {
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(file.Fd())), nil, unix.MSG_NOSIGNAL)
}

// receiveFile never waits, since a file is sent before the message that it belongs to.
func receiveFile(socket int, name string) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no file came with the message"), err)
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptors[0]), name), nil
}
