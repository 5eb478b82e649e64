package dacctl

import (
	"errors"
	"fmt"
	"os"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

const noDirectives = "the script has no #DW or #BB lines, so it gets no buffer"

// A refusal is the mistakes in a script, one to a line.
type refusal struct {
	path     string
	mistakes error
}

func (r refusal) Error() string {
	return fmt.Sprintf("%s is refused:\n%v", safetext.Escape(r.path), r.mistakes)
}

func mistakesOf(err error) error {
	if r := (refusal{}); errors.As(err, &r) {
		return r.mistakes
	}
	return err
}

func asksNothing(r model.Request) bool {
	return r.Job == nil && len(r.Attach)+len(r.Create)+len(r.Destroy) == 0
}

func checkSite(r model.Request, view api.View) error {
	return errors.Join(directive.CheckPools(r, view.Pools), directive.CheckRoots(r, view.CentralRoots))
}

// currentUser gives the values of $USER and ~ in directives. They come from
// the system's accounts, as the daemon's do; for a uid that has none they are empty.
func currentUser(lua bool) (directive.Context, error) {
	me, err := account.Lookup(uint32(os.Geteuid()))
	if err != nil && !errors.Is(err, account.ErrUnknown) {
		return directive.Context{}, err
	}
	return directive.Context{User: me.Name, Home: me.Home, Lua: lua}, nil
}
