package dacctl

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
)

// execute runs the script, and returns once none of its processes is left.
func (j *job) execute(variables []string) error {
	tree, err := startProcessTree(j.argv, j.environment(variables), j.daemon.startedPID)
	if err != nil {
		return fmt.Errorf("start %s: %w", j.argv[0], err)
	}
	var status int
	select {
	case status = <-tree.status:
		err = j.end(tree, "ending the processes that the script left running")
	case <-j.interrupts:
		err = j.end(tree, "stopping the script; its output will still be saved")
		if err == nil {
			status = <-tree.status
		}
	}
	if err == nil && status != 0 {
		return exit.Status(status)
	}
	return err
}

// end sends SIGTERM, and SIGKILL after killWait or on the next interrupt.
func (j *job) end(tree *processTree, announcement string) error {
	const poll, unkillableAfter = 50 * time.Millisecond, 30 * time.Second
	members, err := tree.members()
	if len(members) == 0 {
		return err
	}
	notef(j.out, "%s", announcement)
	signalAll(members, syscall.SIGTERM, syscall.SIGCONT)
	for killAt := time.Now().Add(j.killWait); len(members) > 0; {
		if time.Since(killAt) > unkillableAfter {
			return fmt.Errorf("the script's processes %v outlive SIGKILL", members)
		}
		if time.Since(killAt) >= 0 {
			signalAll(members, syscall.SIGKILL)
		}
		select {
		case <-j.interrupts:
			killAt = time.Now()
		case <-time.After(poll):
		}
		members, err = tree.members()
	}
	return err
}

// environment drops the variables of an enclosing job, whose buffers are not this one's.
func (j *job) environment(variables []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "DW_JOB_") || strings.HasPrefix(v, "DW_PERSISTENT_") || strings.HasPrefix(v, model.JobVariable+"=")
	})
	return slices.Concat(inherited, variables, []string{model.JobVariable + "=" + j.token})
}
