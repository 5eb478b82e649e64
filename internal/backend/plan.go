package backend

import (
	"fmt"
	"regexp"
	"strings"
)

// A Plan is what a host does to make its part of a volume, in a shell's spelling, for people to read.
type Plan struct {
	text    strings.Builder
	secrets []string
}

// NewPlan returns an empty plan, whose text will hide the secrets.
func NewPlan(secrets ...string) *Plan { return &Plan{secrets: secrets} }

var isPlain = regexp.MustCompile(`^[\w@%+=:,./-]+$`).MatchString

func quote(word string) string {
	if isPlain(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Run adds commands.
func (p *Plan) Run(commands ...Command) {
	for _, c := range commands {
		fmt.Fprintln(&p.text, c)
	}
}

// Write adds a file, whose text ends in a newline.
func (p *Plan) Write(path, text string) {
	fmt.Fprintf(&p.text, "cat >%s <<'END'\n%sEND\n", quote(path), text)
}

// Note adds a step that is no command.
func (p *Plan) Note(format string, args ...any) { fmt.Fprintf(&p.text, "# "+format+"\n", args...) }

// String returns the text.
func (p *Plan) String() string {
	text := p.text.String()
	for _, secret := range p.secrets {
		text = strings.ReplaceAll(text, secret, "(hidden)")
	}
	return text
}
