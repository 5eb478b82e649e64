package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

const apiIntroduction = `# The API

Every host's dacd serves it on its Unix socket, and learns the caller from the kernel. The protocol is
[Connect](https://connectrpc.com) with JSON bodies:

    curl --unix-socket /var/lib/dac/dacd.sock --json '{"all": true}' http://dacd/dac.v1.Service/List

A failure is an object with a code and a message. Repeat a call after "unavailable" or "aborted". Times are in RFC 3339,
and fields that are empty may be left out. Later releases only add calls and fields.
`

// An apiSource is the declarations of the service and of the domain's types, read for their comments.
type apiSource struct {
	calls   []*ast.GenDecl
	types   map[string]*ast.TypeSpec
	objects []string
}

func apiPage() ([]byte, error) {
	s := &apiSource{types: map[string]*ast.TypeSpec{}}
	for _, dir := range []string{"internal/api", "internal/model"} {
		paths, _ := filepath.Glob(dir + "/*.go") // the pattern is sound
		for _, path := range paths {
			if err := s.read(path); err != nil {
				return nil, err
			}
		}
	}
	page := bytes.NewBufferString(generatedNote + apiIntroduction + "\n## Calls\n")
	for _, group := range s.calls {
		s.writeCalls(page, group)
	}
	page.WriteString("\n## Objects\n")
	for i := 0; i < len(s.objects); i++ { // writing one may find more
		spec := s.types[s.objects[i]]
		fmt.Fprintf(page, "\n### %s\n\n%s\n\n| Field | Type | |\n|---|---|---|\n", spec.Name, oneLine(spec.Doc))
		s.writeFields(page, spec)
	}
	return page.Bytes(), nil
}

func (s *apiSource) read(path string) error {
	if strings.HasSuffix(path, "_test.go") {
		return nil
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		return err
	}
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok {
			continue
		}
		if len(group.Specs) > 0 && procedureOf(group.Specs[0]) != nil {
			s.calls = append(s.calls, group)
		}
		for _, spec := range group.Specs {
			if spec, ok := spec.(*ast.TypeSpec); ok && spec.Name.IsExported() {
				spec.Doc, s.types[spec.Name.Name] = group.Doc, spec
			}
		}
	}
	return nil
}

// procedureOf returns the request's and the response's types, if spec declares a call.
func procedureOf(spec ast.Spec) []ast.Expr {
	if value, ok := spec.(*ast.ValueSpec); ok && len(value.Values) == 1 {
		if literal, ok := value.Values[0].(*ast.CompositeLit); ok {
			if generic, ok := literal.Type.(*ast.IndexListExpr); ok && types.ExprString(generic.X) == "Procedure" {
				return generic.Indices
			}
		}
	}
	return nil
}

func (s *apiSource) writeCalls(page *bytes.Buffer, group *ast.GenDecl) {
	fmt.Fprintf(page, "\n%s\n\n| Call | Takes | Gives | |\n|---|---|---|---|\n", oneLine(group.Doc))
	for _, spec := range group.Specs {
		call, messages := spec.(*ast.ValueSpec), procedureOf(spec)
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", call.Names[0], s.spell(messages[0]), s.spell(messages[1]), oneLine(call.Doc))
	}
}

func (s *apiSource) writeFields(page *bytes.Buffer, spec *ast.TypeSpec) {
	for _, field := range spec.Type.(*ast.StructType).Fields.List {
		var name string
		if field.Tag != nil {
			name, _, _ = strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
		}
		switch {
		case name == "" && field.Names == nil:
			s.writeFields(page, s.types[typeName(field.Type)])
		case name != "" && name != "-":
			fmt.Fprintf(page, "| `%s` | %s | %s |\n", name, s.spell(field.Type), oneLine(field.Doc))
		}
	}
}

func typeName(t ast.Expr) string {
	name := strings.TrimPrefix(types.ExprString(t), "*")
	return strings.TrimPrefix(name, "model.")
}

// inJSON has the types whose names say nothing of their form.
var inJSON = map[string]string{
	"[]byte": "base64", "time.Time": "time", "time.Duration": "nanoseconds", "json.RawMessage": "JSON", "Size": "bytes",
	"Empty": "`{}`", "float64": "number", "int": "integer", "int32": "integer", "int64": "integer", "uint32": "integer", "uint64": "integer",
	"fs.FileMode": "integer",
}

// spell gives a type as JSON has it, and notes the objects that need a table.
func (s *apiSource) spell(t ast.Expr) string {
	name := typeName(t)
	if form, ok := inJSON[name]; ok {
		return form
	}
	switch t := t.(type) {
	case *ast.StarExpr:
		return s.spell(t.X)
	case *ast.ArrayType:
		return "list of " + s.spell(t.Elt)
	case *ast.MapType:
		return "map to " + s.spell(t.Value)
	}
	spec := s.types[name]
	if spec == nil {
		return name
	}
	if _, isObject := spec.Type.(*ast.StructType); !isObject {
		return s.spell(spec.Type)
	}
	if !slices.Contains(s.objects, name) {
		s.objects = append(s.objects, name)
	}
	return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
}

func oneLine(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}
