package fabrics

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

const (
	controlNode = "/dev/nvme-fabrics"
	// connectLimit leaves time for the server to admit this node.
	connectLimit = time.Minute
	// lossSeconds is how long I/O waits for a server that is away. It outlasts a reboot.
	lossSeconds = 1800
)

// Open connects this node to the server of its devices, unless it is connected, and opens one of the devices.
func Open(ctx context.Context, id model.ID, node model.NodeDevice, kind Kind) (device *os.File, err error) {
	n := names{id, node.Key}
	err = wait.Poll(ctx, connectLimit, 100*time.Millisecond, func(context.Context) error {
		if len(controllers(n.subsystem())) == 0 {
			if err := connect(n, node); err != nil {
				return err
			}
		}
		disks, _ := filepath.Glob("/sys/block/nvme*") // the pattern is sound
		for _, disk := range disks {
			if attribute(disk, "uuid") == n.uuid(kind.String()) && attribute(disk, "hidden") != "1" {
				device, err = os.Open("/dev/" + filepath.Base(disk))
				return err
			}
		}
		return errors.New("the device has not appeared")
	})
	if err != nil {
		return nil, fmt.Errorf("NVMe/TCP to %s, port %d: %w", node.Address, node.Port, err)
	}
	return device, nil
}

func connect(n names, node model.NodeDevice) error {
	control, err := os.OpenFile(controlNode, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	_, err = fmt.Fprintf(control, "transport=tcp,traddr=%s,trsvcid=%d,nqn=%s,hostnqn=%s,hostid=%s,ctrl_loss_tmo=%d,reconnect_delay=2",
		node.Address, node.Port, n.subsystem(), n.host(), n.uuid("host id"), lossSeconds)
	return err
}

func controllers(nqnPrefix string) []string {
	all, _ := filepath.Glob("/sys/class/nvme/nvme*") // the pattern is sound
	return slices.DeleteFunc(all, func(c string) bool { return !strings.HasPrefix(attribute(c, "subsysnqn"), nqnPrefix) })
}

// Disconnect drops this node's devices of a buffer. Its swap must be off.
func Disconnect(id model.ID) (err error) {
	for _, c := range controllers(prefixOf(id)) {
		err = errors.Join(err, os.WriteFile(c+"/delete_controller", []byte("1"), 0))
	}
	return err
}
