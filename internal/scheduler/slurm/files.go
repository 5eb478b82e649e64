package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// maxNodeFileBytes is room for 100,000 nodes with names of 40 characters.
const maxNodeFileBytes = 4 << 20

// readHeader returns the part of a script in which Slurm looks for directives.
func readHeader(path string) ([]byte, error) {
	script, err := files.ReadPast(path, directive.MaxScriptBytes)
	if err != nil {
		return nil, fmt.Errorf("read the job's script: %w", err)
	}
	return directive.Header(script), nil
}

// readRequest parses a script as it was submitted, % symbols and all.
func (t tool) readRequest(path string) (model.Request, error) {
	header, err := readHeader(path)
	if err != nil {
		return model.Request{}, err
	}
	result, err := directive.Parse(header, directive.Context{Lua: t.lua})
	return result.Request, err
}

// jobNodes returns the nodes for pre_run. None means this host, which suits
// only a call that does not come from Slurm.
func (t tool) jobNodes(ctx context.Context, a arguments) ([]string, error) {
	nodes, err := givenNodes(a)
	if _, fromSlurm := stateDirectory(a.token, a.script); err == nil && len(nodes) == 0 && (fromSlurm || t.lua) {
		return askForNodes(ctx, a.token)
	}
	return nodes, err
}

// givenNodes returns the nodes that the call itself names, if any.
func givenNodes(a arguments) ([]string, error) {
	if a.nodeFile != "" {
		return readNodes(a.nodeFile)
	}
	return expandHosts(a.hostList)
}

func readNodes(path string) ([]string, error) {
	data, err := files.ReadPast(path, maxNodeFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read the job's nodes: %w", err)
	}
	if len(data) > maxNodeFileBytes {
		return nil, fmt.Errorf("the node file %s is above the limit of %s", path, model.Size(maxNodeFileBytes))
	}
	nodes := strings.Fields(strings.Trim(string(data), "\x00\ufeff"))
	if len(nodes) == 0 {
		return nil, fmt.Errorf("the node file %s is empty; write one node's name on each line", path)
	}
	return nodes, nil
}

// nodeCount returns the most nodes that a job with swap or block devices may get, which Slurm's call leaves out.
func (t tool) nodeCount(ctx context.Context, a arguments, header []byte) (int, error) {
	parsed, _ := directive.Parse(header, directive.Context{Substituted: true, Lua: t.lua}) // the daemon reports mistakes
	if parsed.Request.Swap == nil && !parsed.Request.Job.Has(model.Block) {
		return 0, nil
	}
	if !t.fromSlurm(a) {
		nodes, err := givenNodes(a)
		return len(nodes), err
	}
	lines, err := ask(ctx, "squeue", "--noheader", "--states=all", "--jobs="+a.token, "--Format=JobID:21,NumNodes:21,MaxNodes:21")
	for line := range strings.Lines(lines) {
		var id string
		var least, most int
		if read, _ := fmt.Sscan(line, &id, &least, &most); read >= 2 && id == a.token {
			return max(least, most), nil
		}
	}
	return 0, fmt.Errorf("swap and block devices need the job's node count, and squeue gave none: %w", cmp.Or(err, errors.New("it does not list the job")))
}
