package dacctl

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/exit"
)

func luaFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("lua", false, "read the directives as a site with Slurm's Lua plugin does")
}

// A durationFlag is a length of time above zero, which may be given in days.
type durationFlag time.Duration

func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *durationFlag) Set(text string) error {
	value, err := buffer.ParseDuration(text)
	if err == nil && value == 0 {
		return errors.New("it is zero; write a duration such as 12h")
	}
	*d = durationFlag(value)
	return err
}

// sizeOperand reads a size above zero from the command line.
func sizeOperand(text string) (buffer.Size, error) {
	size, err := buffer.ParseSize(text)
	switch {
	case err != nil:
		return 0, exit.Usagef("%w", err)
	case size == 0:
		return 0, exit.Usagef("SIZE is zero; write a size such as 100GiB")
	}
	return size, nil
}

// A sizeFlag is a number of bytes, or with ParseRate of bytes a second.
type sizeFlag struct {
	value *buffer.Size
	parse func(string) (buffer.Size, error)
	kind  string
}

func sizeValue(into *buffer.Size) sizeFlag { return sizeFlag{into, buffer.ParseSize, "SIZE"} }
func rateValue(into *buffer.Size) sizeFlag { return sizeFlag{into, buffer.ParseRate, "RATE"} }

func (s sizeFlag) Type() string { return s.kind }

func (s sizeFlag) String() string {
	if s.value == nil || *s.value == 0 {
		return ""
	}
	return s.value.String()
}

func (s sizeFlag) Set(text string) (err error) {
	*s.value, err = s.parse(text)
	return err
}
