package standalone_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/test/rig"
)

const datasetIn = "#DW stage_in type=dataset source=$C/in destination=$B/data"

func (s site) datasets() []api.Status {
	s.t.Helper()
	return decode[api.DatasetsResponse](s.t, s.dacctl("dataset", "ls", "--json").Expect(0)).Datasets
}

// dropDatasets requires that nothing is left after that.
func (s site) dropDatasets() {
	s.t.Helper()
	for _, set := range s.datasets() {
		s.dacctl("dataset", "drop", set.Name).Expect(0, "is erased")
	}
	s.wantNothingLeft()
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), s.daemon.Dir) {
		s.t.Errorf("mounts are left: %v\n%s", err, mounts)
	}
}

// beginWithDataset has the job ended even if the test fails, since it has mounts.
func (j *job) beginWithDataset() {
	j.t.Helper()
	j.t.Cleanup(func() { j.call("teardown", "--hurry").Wait() })
	j.begin()
}

func (j *job) describeData() datasettest.Tree {
	return datasettest.Describe(j.t, filepath.Join(j.daemon.Dir, "mnt", j.token+"_job", model.StripedDir, "data"))
}

func TestEachJobSeesExactlyItsSource(t *testing.T) {
	need.Root(t)
	s, random := newSite(t), rand.New(rand.NewPCG(1, 2))
	s.sh("mkdir in")
	path := func() string {
		return []string{"a/", "b/", "a/c/", "", ""}[random.IntN(5)] + fmt.Sprint(random.IntN(4))
	}
	changes := []string{
		"head -c $n /dev/urandom >$p", "head -c $n /dev/urandom >>$p", "rm -r $p", "mv $q $p", "ln $q $p", "ln -s missing/$n $p", "ln -sr $q $p", "chmod 700 $p",
		"truncate -s ${n}0 $p", "touch -d @$n $p", "mkdir $p", "rm -r ${p%/*}",
		`t=$(stat -c %y $p) && head -c $(stat -c %s $p) /dev/urandom 1<>$p && touch -d "$t" $p`,
	}
	var running *job
	var was datasettest.Tree
	for id := range 10 {
		script := "cd in; set +e"
		for range 15 {
			script += fmt.Sprintf("\np=%s q=%s n=%d; mkdir -p $(dirname $p); %s", path(), path(), random.IntN(100_000), changes[random.IntN(len(changes))])
		}
		s.sh(script + "\ntrue")
		j := s.job(id+1, model.MiB, datasetIn)
		j.beginWithDataset()
		now := datasettest.Describe(t, s.path("in"))
		datasettest.Equal(t, now, j.describeData())
		if running != nil {
			datasettest.Equal(t, was, running.describeData())
			running.end()
		}
		running, was = j, now
	}
	running.end()
	s.dropDatasets()
}

func TestADatasetIsStagedOnceAndIsNoResult(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir -p in/d; printf one >in/a; printf two >in/d/b")
	script := s.script("job.sh", jobdw, datasetIn, "#DW stage_out type=directory source=$B destination=$C/out",
		"cd $B; cat data/a data/d/b >both; ln -s data/a link; ! touch data/new")
	s.dacctl("run", script).Expect(0, "2 files, 6B were fetched")
	s.dacctl("run", script).Expect(0, "a hit")
	s.wantFiles("out", files{"both": "onetwo", "link": "one"})
	s.sh("test ! -e out/data; printf ONE >in/a")
	s.dacctl("run", script).Expect(0, "1 file, 3B were fetched")
	if set := s.datasets()[0].Dataset; set.Hits != 1 || set.Misses != 2 || set.Saved != 9 || set.State != api.DatasetUnused {
		t.Errorf("the set is %+v", set)
	}
	s.wantUsed(0)
	s.dacctl("dataset", "pin", "in").Expect(0, "is pinned")
	s.wantUsed(s.datasets()[0].Capacity)
	s.dacctl("dataset", "unpin", "in").Expect(0, "is unused")
	s.dacctl("run", s.script("large.sh", "#DW jobdw capacity=1GiB")).Expect(0)
	if left := s.datasets(); len(left) > 0 {
		t.Errorf("a job had all of the pool beside %+v", left)
	}
	s.dropDatasets()
}

func TestABadSourceFailsTheJobAndLeavesNothing(t *testing.T) {
	s := newSite(t)
	s.dacctl("check", s.script("job.sh", jobdw, datasetIn, "#DW checkpoint source=$B/data/c destination=$C/saved")).Expect(1, "overlaps the data set of line 3")
	script := s.script("job.sh", jobdw, datasetIn, "touch ran")
	s.dacctl("run", script).Expect(1, "line 3, the data set "+s.path("in"), "no such file")
	s.sh("mkdir in; touch in/closed; chmod 0 in/closed")
	s.dacctl("run", script).Expect(1, "in/closed", "permission denied")
	s.dacctl("dataset", "load", "in").Expect(1, "in/closed", "permission denied")
	s.sh("test ! -e ran; chmod 400 in/closed; head -c 1M /dev/urandom >in/large; truncate -s 2G in/large")
	s.dacctl("dataset", "load", "in").Expect(0, "2 files, 2GiB")
	s.dropDatasets()
}

func TestTwoUsersGainNothingFromADataset(t *testing.T) {
	need.Root(t)
	owner := newSite(t)
	guest := owner
	guest.user = rig.Named(t, "daemon")
	owner.sh("mkdir in; echo open >in/open; echo secret >in/closed; chmod 600 in/closed")
	owners := owner.job(1, model.MiB, datasetIn)
	owners.beginWithDataset()
	owner.dacctl("share", owner.path("in"), "--user", "daemon").Expect(0)
	refused := guest.job(2, model.MiB, datasetIn)
	refused.do("setup")
	refused.call("data_in").Expect(1, "in/closed", "permission denied")
	refused.do("teardown")

	owner.sh("mv in/closed .")
	guests := guest.job(3, model.MiB, datasetIn)
	guests.beginWithDataset()
	guests.work("test $(ls $B/data) = open; grep open $B/data/open")
	if use := guest.show("3").Datasets[0]; use.Name != owner.datasets()[0].Name || !use.Hit() {
		t.Errorf("the guest had %+v", use)
	}
	images, err := filepath.Glob(owner.daemon.Dir + "/pool/*/dataset/*")
	if err != nil || len(images) < 4 {
		t.Fatalf("the set's files are %v: %v", images, err)
	}
	for _, j := range []*job{owners, guests} {
		j.work(`for f in ` + strings.Join(images, " ") + `; do
				if cat $f || (: >>$f) || rm $f || mv ${f%/*} ${f%/*}.moved; then echo "reached $f"; exit 1; fi
			done
			if chmod u+w $B/data/open || touch $B/data/new || mv $B/data $B/moved; then exit 1; fi`)
	}
	guests.work("! grep -rs secret " + owner.daemon.Dir)
	guest.dacctl("dataset", "drop", owner.datasets()[0].Name).Expect(1)
	owners.end()
	guests.end()
	owner.dropDatasets()
}

func TestARefreshOutlivesWhateverIsKilled(t *testing.T) {
	s, contents := newSite(t), files{}
	for n := range 1200 {
		contents[fmt.Sprint(n)] = fmt.Sprint("input ", n)
	}
	// One open hangs for each value that is in hang, and ends for each that is sent to resume.
	hang, resume := make(chan struct{}, 1), make(chan struct{}, 1)
	s.mountSlow("in", contents, func(context.Context) {
		select {
		case <-hang:
			<-resume
		default:
		}
	})
	want := datasettest.Describe(t, s.path("in"))
	for id, victim := range []string{"dacd", "stage-worker", "dataset-keeper"} {
		j := s.job(id+1, model.MiB, datasetIn)
		j.do("setup")
		hang <- struct{}{}
		staging, pid := j.call("data_in"), 0
		rig.Eventually(t, "the refresh has written some of the files", func() bool {
			packs, _ := filepath.Glob(s.daemon.Dir + "/pool/*/dataset/*.pack")
			pid = s.refreshProcess(victim)
			return pid != 0 && len(packs) > 0
		})
		if victim == "dacd" {
			s.daemon.Kill()
			s.daemon.Start()
		} else {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
		resume <- struct{}{}
		staging.Wait()
		j.beginWithDataset()
		datasettest.Equal(t, want, j.describeData())
		j.end()
		s.dropDatasets()
	}
}

// refreshProcess returns zero until a refresh has both of its processes.
func (s site) refreshProcess(name string) (pid int) {
	movers := s.movers()
	processes(s.t, func(stat procfs.ProcStat, argv []string) bool {
		if slices.Contains(argv, "dataset-keeper") && slices.Contains(movers, stat.PPID) {
			pid = stat.PPID
			if slices.Contains(argv, name) {
				pid = stat.PID
			}
		}
		return false
	})
	return pid
}

func TestManySmallInputsThatStayAsTheyWereAreAdvisedToBeADataset(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir in; cd in; head -c 1100 /dev/zero | split -a 3 -b 1")
	const toResult = "#DW stage_out type=file source=$B/result destination=$C/result"
	const back = "#DW stage_out type=directory source=$B/data destination=$C/in"
	for i, c := range []struct {
		out, work string
		advised   bool
	}{
		{toResult, "touch $B/result", true}, {back, "true", true}, {"", "true", true},
		{toResult, "touch $B/result; echo >$B/data/xaaa", false}, {back, "echo >$B/data/xaab", false},
	} {
		j := s.job(i+1, 10*model.MiB, stageIn, c.out)
		j.begin()
		j.work(c.work)
		j.end()
		advice := strings.Join(s.show(j.token).Report.Advice, "; ")
		if strings.Contains(advice, "line 3; with type=dataset") != c.advised {
			t.Errorf("with %q and %q, the advice is %q", c.out, c.work, advice)
		}
	}
}

func TestWithoutRootADatasetIsASharedReadOnlyCopy(t *testing.T) {
	l := newLaptop(t)
	l.sh("mkdir -p in/d; printf one >in/a; printf two >in/d/b")
	script := l.script("job.sh", jobdw, datasetIn, "#DW stage_out type=directory source=$B destination=$C/out",
		"set -e; cd $B; cat data/a data/d/b >both; stat -c %i data/d/b; if touch data/new || (: >data/a); then exit 1; fi")
	first := l.dacctl("run", script).Expect(0, "2 files, 6B were fetched")
	l.sh("printf ONE >in/a")
	if second := l.dacctl("run", script).Expect(0, "1 file, 3B were fetched"); first.Stdout != second.Stdout {
		t.Errorf("the jobs had the unchanged file as the inodes %s and %s", first.Stdout, second.Stdout)
	}
	l.wantFiles("out", files{"both": "ONEtwo"})
	l.dacctl("dataset", "drop", "in").Expect(0, "is erased")
	l.sh("! grep -rs ONE " + l.state + "/dac/pool")
}

func TestResultsAreSavedAfterADatasetHasMovedOrWhenTheyLinkIntoAnArchive(t *testing.T) {
	need.Root(t)
	s := newSite(t)
	s.sh("mkdir in; printf one >in/a; tar -cf in.tar -C in a")
	const all = "#DW stage_out type=directory source=$B destination=$C/out"
	s.dacctl("run", s.script("moves.sh", jobdw, "#DW stage_in type=dataset source=$C/in destination=$B/work/data", all,
		"set -e; cd $B; mv work done; cp done/data/a done/copy; ln -s data/a done/link")).Expect(0)
	s.wantFiles("out", files{"done/copy": "one", "done/link": "one"})
	s.dacctl("run", s.script("links.sh", jobdw, "#DW stage_in type=dataset source=$C/in.tar destination=$B/data", all,
		"ln -s data/a $B/link")).Expect(0, "will lead nowhere")
	s.dropDatasets()
}
