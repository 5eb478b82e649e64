package guest

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// scriptLimit is long, because emulation is slow.
const scriptLimit = 5 * time.Minute

// Serve must come first in TestMain. Inside a guest it runs the test's scripts, and never returns.
func Serve() {
	if os.Getenv("DAC_GUEST") == "" {
		return
	}
	os.Unsetenv("DAC_GUEST")
	ports, _ := filepath.Glob("/dev/vport*")
	if len(ports) != 1 {
		panic(fmt.Sprintf("the guest has the ports %v, and needs one", ports))
	}
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err == nil {
		err = rpc.Register(Agent{})
	}
	if err == nil {
		_, err = port.Write([]byte{0}) // what is sent to a port before it is open is lost
	}
	if err != nil {
		panic(err)
	}
	rpc.ServeConn(port)
	panic("the test has gone")
}

// An Agent is the guest's end of the test.
type Agent struct{}

// A Result is how a script ended.
type Result struct{ Output, Failure string }

// Run runs a bash script as root.
func (Agent) Run(script string, result *Result) error {
	ctx, cancel := context.WithTimeout(context.Background(), scriptLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-ec", script)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	result.Output = string(output)
	if err != nil {
		result.Failure = err.Error()
	}
	return nil
}
