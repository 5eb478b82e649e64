package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// iperfLimit ends a listener that nobody has called.
const iperfLimit = 30 * time.Second

// iperf runs as nobody, since it talks to whoever connects.
func iperf(ctx context.Context, address, role string, args ...string) *exec.Cmd {
	const nobody = 65534
	host, port, _ := net.SplitHostPort(address) // iperf3 refuses what is empty
	cmd := exec.CommandContext(ctx, "iperf3", append(args, role, host, "--port", port)...)
	cmd.Dir = "/"
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func needIperf() error {
	if _, err := exec.LookPath("iperf3"); err != nil {
		return errors.New("iperf3 is not installed; install it")
	}
	return nil
}

// serveIperf returns at once. Each listener ends after one client.
func (*Host) serveIperf(ctx context.Context, addresses []string) (none protocol.None, _ error) {
	if err := needIperf(); err != nil {
		return none, err
	}
	for _, address := range addresses {
		go func() {
			ctx, cancel := context.WithTimeout(ctx, iperfLimit)
			defer cancel()
			_ = iperf(ctx, address, "--bind", "--server", "--one-off").Run() // its client tells of a failure
		}()
	}
	return none, nil
}

func (*Host) runIperf(ctx context.Context, addresses []string) (model.Size, error) {
	if err := needIperf(); err != nil {
		return 0, err
	}
	var bits atomic.Int64
	var clients errgroup.Group
	for _, address := range addresses {
		clients.Go(func() error {
			return wait.Poll(ctx, iperfLimit/2, 100*time.Millisecond, func(ctx context.Context) error {
				output, failure := iperf(ctx, address, "--client", "--json", "--reverse", "--parallel", "4", "--time", "4").Output()
				var result struct {
					Error string
					End   struct {
						Received struct {
							Bits float64 `json:"bits_per_second"`
						} `json:"sum_received"`
					}
				}
				if err := json.Unmarshal(output, &result); err != nil || result.Error != "" {
					return fmt.Errorf("iperf3 to %s: %s; open that port", address, cmp.Or(result.Error, fmt.Sprint(cmp.Or(failure, err))))
				}
				bits.Add(int64(result.End.Received.Bits))
				return nil
			})
		})
	}
	err := clients.Wait()
	return model.Size(bits.Load() / 8), err
}
