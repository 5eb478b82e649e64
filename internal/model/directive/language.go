package directive

import (
	"slices"
	"strings"

	"dataaccelerator/internal/model"
)

// A Language is the directives of buffers and staging, and those that the services add.
// The list of services gives the one that the product uses.
type Language struct {
	verbs []verb
	uses  func(model.Request) model.Services
}

// A Verb is a kind of #DW line that a service adds.
type Verb struct {
	Name string
	// Keys are those that the line may have, in lower case.
	Keys []string
	// Read puts one line into the request, or refuses it.
	Read func(Line)
}

// NewLanguage takes the services' verbs, and a function that says what a request asks of the services.
func NewLanguage(added []Verb, uses func(model.Request) model.Services) Language {
	verbs := slices.Clone(firstVerbs)
	for _, v := range added {
		read := func(p *parser, a arguments) {
			v.Read(Line{Number: a.line, Request: &p.request, parser: p, arguments: a})
		}
		verbs = append(verbs, verb{name: v.Name, prefix: jobPrefix, keys: v.Keys, read: read})
	}
	return Language{append(verbs, laterVerbs...), uses}
}

func (l Language) findVerb(name string) *verb {
	for i := range l.verbs {
		if strings.EqualFold(l.verbs[i].name, name) {
			return &l.verbs[i]
		}
	}
	return nil
}

func (l Language) verbNames() []string {
	var names []string
	for _, v := range l.verbs {
		names = append(names, v.name)
	}
	return names
}
