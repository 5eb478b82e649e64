package mover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dataaccelerator/internal/model"
)

// Tests that kill a copy, or need it to lack root, run it in a child: this
// same binary, with its orders in childVariable.
const (
	childVariable = "MOVER_TEST_CHILD"
	nobody        = 65534
)

type childOrders struct {
	Item    Item
	Journal string
	AsUser  bool
}

type childReport struct {
	Transfer model.Transfer
	Error    string
}

func TestMain(m *testing.M) {
	var orders childOrders
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &orders) != nil {
		os.Exit(m.Run())
	}
	var report childReport
	var err error
	if orders.AsUser && os.Geteuid() == 0 {
		err = errors.Join(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	}
	if err == nil {
		report.Transfer, err = Copy(context.Background(), []Item{orders.Item}, Options{Journal: orders.Journal})
	}
	if err != nil {
		report.Error = err.Error()
	}
	_ = json.NewEncoder(os.Stdout).Encode(report)
}

func child(t testing.TB, orders childOrders) *exec.Cmd {
	t.Helper()
	text, err := json.Marshal(orders)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), childVariable+"="+string(text))
	return cmd
}

// copyAsUser copies without root, with a journal. The user gets all that lies
// beside source.
func copyAsUser(t testing.TB, source, destination string) (model.Transfer, error) {
	t.Helper()
	home := filepath.Dir(source)
	if os.Geteuid() == 0 {
		must(t, os.Chmod(filepath.Dir(home), 0o755))
		must(t, filepath.Walk(home, func(path string, info os.FileInfo, err error) error {
			if err != nil || info.Sys().(*syscall.Stat_t).Uid == nobody {
				return err
			}
			return os.Lchown(path, nobody, nobody)
		}))
	}
	output, err := child(t, childOrders{Item{Source: source, Destination: destination}, home + "/journal", true}).Output()
	must(t, err)
	var report childReport
	must(t, json.Unmarshal(output, &report))
	if report.Error != "" {
		return report.Transfer, errors.New(report.Error)
	}
	return report.Transfer, nil
}

func TestReadOnlyDirectoriesWithoutRoot(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	varied(t, source)
	must(t, os.Chmod(source, 0o555))
	for round := range 2 {
		must(t, os.WriteFile(source+"/locked/inner/file", fmt.Append(nil, round), 0))
		_, err := copyAsUser(t, source, destination)
		must(t, err)
		wantSameTree(t, source, destination)
	}
	if s, _ := stat(destination); s.permissions() != 0o555 {
		t.Errorf("the destination has mode %o", s.permissions())
	}
}

func TestUnreadableSources(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for _, name := range []string{"good", "secret", "closed/file"} {
		put(t, source+"/new/"+name, name)
	}
	must(t, errors.Join(os.Chmod(source+"/new/secret", 0), os.Chmod(source+"/new/closed", 0)))
	_, err := copyAsUser(t, source, destination)
	wantError(t, err, `new/secret": open: permission denied`, `new/closed": list: permission denied`)
	wantContent(t, destination+"/new/good", "good")

	must(t, errors.Join(os.Chmod(source+"/new/secret", 0o644), os.Chmod(source+"/new/closed", 0o755)))
	_, err = copyAsUser(t, source, destination)
	must(t, err)
	wantSameTree(t, source, destination)
}

func TestUnwritableDestinationDirectory(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	put(t, source+"/open/file", "a")
	put(t, source+"/shut/file", "b")
	must(t, errors.Join(os.Mkdir(destination, 0o755), os.Mkdir(destination+"/shut", 0o555)))
	for range 2 { // the first attempt must not have opened it
		_, err := copyAsUser(t, source, destination)
		wantError(t, err, destination+`/shut/file": permission denied`)
		wantContent(t, destination+"/open/file", "a")
	}

	must(t, os.Chmod(destination+"/shut", 0o755))
	transfer, err := copyAsUser(t, source, destination)
	if err != nil || transfer.Resumed != 1 {
		t.Errorf("the retry gave %+v, %v", transfer, err)
	}
	wantSameTree(t, source, destination)
}

func TestErrorNamesOnlyTheFirstFailures(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	items := make([]Item, 3*itemsAtOnce)
	for i := range items {
		items[i] = Item{Source: fmt.Sprint(source, "/absent", i), Destination: destination}
	}
	transfer, err := Copy(t.Context(), items, Options{})
	wantError(t, err, `absent0"`, fmt.Sprintf("and %d more", len(items)-namedFailures))
	if len(transfer.Failures) != model.MaxListed || strings.Count(err.Error(), "absent") != namedFailures || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%d failures are listed; the error is %v", len(transfer.Failures), err)
	}
}

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, output)
	}
}
