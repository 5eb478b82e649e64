// Package layout_test holds the source to the rules of docs/contributing/architecture.md that the linter cannot check.
package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	root       = "../.."
	maxFolders = 14
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachSource visits the Go files under some folders of the repository.
func eachSource(t *testing.T, visit func(path string), folders ...string) {
	for _, folder := range folders {
		must(t, filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") {
				visit(path)
			}
			return err
		}))
	}
}

func TestTheArchitecturePageShowsEveryFolder(t *testing.T) {
	page, err := os.ReadFile(root + "/docs/contributing/architecture.md")
	must(t, err)
	folders, err := os.ReadDir(root + "/internal")
	must(t, err)
	if len(folders) > maxFolders {
		t.Errorf("internal/ has %d folders; put the new one inside another, so that there are at most %d", len(folders), maxFolders)
	}
	for _, folder := range folders {
		_, row, _ := strings.Cut(string(page), "\n| `"+folder.Name()+"/` |")
		row, _, _ = strings.Cut(row, "\n")
		if row == "" {
			t.Errorf("the page has no row for %s/", folder.Name())
		}
		packages, err := os.ReadDir(filepath.Join(root, "internal", folder.Name()))
		must(t, err)
		for _, p := range packages {
			if p.IsDir() && p.Name() != "testdata" && !strings.Contains(row, "`"+p.Name()+"`") {
				t.Errorf("the page's row for %s/ leaves out %s", folder.Name(), p.Name())
			}
		}
	}
}

// slurmctld stands still while dacctl starts. The linter sees only direct imports.
func TestDacctlLinksNoDaemonsCode(t *testing.T) {
	eachSource(t, func(string) {}, "cmd", "internal") // so that go test's cache knows what the result depends on
	list := exec.Command("go", "list", "-deps", "./cmd/dacctl")
	list.Dir = root
	packages, err := list.Output()
	must(t, err)
	for name := range strings.Lines(string(packages)) {
		for _, prefix := range []string{"go.etcd.io/", "dataaccelerator/internal/backend", "dataaccelerator/internal/control"} {
			if strings.HasPrefix(name, prefix) {
				t.Errorf("dacctl links %s", name)
			}
		}
	}
}

func TestHeadersOnlyDeclare(t *testing.T) {
	files := token.NewFileSet()
	eachSource(t, func(path string) {
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		must(t, err)
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			assignment, _ := header.(*ast.AssignStmt)
			if header != nil && (assignment == nil || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: give this statement a line of its own", files.Position(header.Pos()))
			}
		}
	}, "cmd", "internal", "test", "tools")
}
