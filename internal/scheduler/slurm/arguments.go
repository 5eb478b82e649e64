package slurm

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"dataaccelerator/internal/model"
)

// arguments holds the flags of one call.
type arguments struct {
	token    string
	script   string
	pathFile string
	nodeFile string
	hostList string
	uid, gid uint32
	pool     string
	capacity model.Size
	access   string
	kind     string
	hurry    bool
}

// aliases holds the other spellings of flags. Slurm uses the short ones for
// create_persistent, and data-acc took them everywhere.
var aliases = map[string][]string{
	"token":    {"t"},
	"job":      {"j"},
	"caller":   {"c"},
	"user":     {"u"},
	"groupid":  {"g", "group"},
	"capacity": {"C"},
	"access":   {"a"},
	"type":     {"T"},
}

func parseArguments(f function, words []string) (arguments, error) {
	var a arguments
	given := map[string]bool{}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for name := range strings.FieldsSeq(f.needs + " " + f.takes) {
		if name == "hurry" {
			flags.BoolVar(&a.hurry, name, false, "")
			continue
		}
		for _, spelling := range append([]string{name}, aliases[name]...) {
			flags.Func(spelling, "", func(value string) error {
				given[name] = value != ""
				return a.set(name, value)
			})
		}
	}
	if err := flags.Parse(words); err != nil {
		return a, err
	}
	if flags.NArg() > 0 {
		return a, fmt.Errorf("%q is not a flag", flags.Arg(0))
	}
	for name := range strings.FieldsSeq(f.needs) {
		if !given[name] {
			return a, fmt.Errorf("--%s is missing", name)
		}
	}
	return a, nil
}

// set stores a flag's value. The caller's name and Cray's list of login nodes
// have no meaning here.
func (a *arguments) set(name, value string) (err error) {
	switch name {
	case "token":
		a.token = value
	case "job":
		a.script = value
	case "pathfile":
		a.pathFile = value
	case "nodehostnamefile":
		a.nodeFile = value
	case "nodes":
		a.hostList = value
	case "access":
		a.access = value
	case "type":
		a.kind = value
	case "user":
		a.uid, err = parseID(value)
	case "groupid":
		a.gid, err = parseID(value)
	case "capacity":
		a.pool, a.capacity, err = parseCapacity(value)
	}
	return err
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 { // to the kernel, -1 means "unchanged"
		return 0, errors.New("write a numeric id")
	}
	return uint32(id), nil
}

func parseCapacity(text string) (pool string, size model.Size, err error) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return "", 0, errors.New("write POOL:SIZE, such as default:100GiB")
	}
	size, err = model.ParseSize(text[colon+1:])
	return text[:colon], size, err
}

// synopsis lists f's flags, each after a space.
func (f function) synopsis() string {
	var text strings.Builder
	for name := range strings.FieldsSeq(f.needs) {
		fmt.Fprintf(&text, " --%s %s", name, strings.ToUpper(name))
	}
	for name := range strings.FieldsSeq(f.takes) {
		if name == "hurry" {
			text.WriteString(" [--hurry]")
		} else {
			fmt.Fprintf(&text, " [--%s %s]", name, strings.ToUpper(name))
		}
	}
	return text.String()
}

// isJobID follows Slurm, to which a leading digit makes a token a job's.
func isJobID(token string) bool { return token != "" && '0' <= token[0] && token[0] <= '9' }
