package dacctl

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/model"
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
	value, err := model.ParseDuration(text)
	if err == nil && value == 0 {
		return errors.New("it is zero; write a duration such as 12h")
	}
	*d = durationFlag(value)
	return err
}

// A sizeFlag is a number of bytes, or with ParseRate of bytes a second.
type sizeFlag struct {
	value *model.Size
	parse func(string) (model.Size, error)
	kind  string
}

func sizeValue(into *model.Size) sizeFlag { return sizeFlag{into, model.ParseSize, "SIZE"} }
func rateValue(into *model.Size) sizeFlag { return sizeFlag{into, model.ParseRate, "RATE"} }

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
