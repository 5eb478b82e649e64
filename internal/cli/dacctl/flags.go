package dacctl

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/buffer"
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
