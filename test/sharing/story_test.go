package sharing_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	firstSeed = flag.Int("seed", 1, "the seed of the first story")
	stories   = flag.Int("stories", 6, "how many stories to tell, each with the next seed")
	steps     = flag.Int("steps", 70, "the length of each story")
)

// TestRandomSharing interleaves two users' jobs, background copies and edits in one project directory, and has the model judge each copy.
func TestRandomSharing(t *testing.T) {
	t.Parallel()
	daemon := startDaemon(t)
	for seed := *firstSeed; seed < *firstSeed+*stories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := &story{site: newSite(t, daemon), random: rand.New(rand.NewPCG(uint64(seed), 0)), lastJob: seed * 1000}
			defer func() {
				if t.Failed() {
					t.Logf("go test ./test/sharing -run Random -seed %d -stories 1 -steps %d tells this story again:\n%s", seed, *steps, strings.Join(s.told, "\n"))
				}
				for _, p := range s.running {
					p.drop()
				}
			}()
			s.tell()
		})
	}
}

// A story works in $C/case, which jobs know as $B/case. It uses few names, so that they meet often.
type story struct {
	site
	random            *rand.Rand
	running           []*player
	lastJob, lastText int
	told              []string
}

// A player is a running job.
type player struct {
	*job
	memory
	umask string
	// resolved is the top of its tree, free of links.
	resolved string
}

func (s *story) top() string  { return s.central + "/case" }
func (p *player) top() string { return p.buffer + "/case" }

// inside returns a resolved path's name in the job's tree.
func (p *player) inside(path string) (string, bool) { return strings.CutPrefix(path, p.resolved+"/") }

func pick[T any](s *story, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *story) say(format string, args ...any) {
	s.told = append(s.told, fmt.Sprintf(format, args...))
}

func (s *story) tell() {
	setup := "mkdir $C/case; cd $C/case; chown alice:project .; chmod " + pick(s, "2770", "2775", "2775") + " .; " +
		pick(s, "true", "true", "setfacl -d -m g:project:rwx,o::- .", "setfacl -m u:outsider:rx -m d:u:outsider:rx,d:o::- .")
	s.say("root: %s", setup)
	s.run(root, setup)
	for range 8 {
		s.editOutside(s.write())
	}
	for range *steps {
		switch roll := s.random.IntN(20); {
		case len(s.running) == 0 || roll < 3 && len(s.running) < 3:
			s.begin()
		case roll < 7:
			s.editOutside(s.edit(false))
		case roll < 16:
			p := pick(s, s.running...)
			s.do("job "+p.id, p.user, fmt.Sprintf("umask %s; cd $B/case; %s", p.umask, s.edit(true)), p.env()...)
		case roll == 16:
			s.copyInBackground(pick(s, s.running...))
		default:
			s.random.Shuffle(len(s.running), func(a, b int) { s.running[a], s.running[b] = s.running[b], s.running[a] })
			s.end(min(pick(s, 1, 1, 2), len(s.running)))
		}
	}
	for len(s.running) > 0 {
		s.end(1)
	}
}

// do lets a command fail, as many will for want of rights or of the file.
func (s *story) do(who string, u *user, script string, env ...string) {
	if _, err := s.try(u, script, env...); err != nil {
		script += " # failed"
	}
	s.say("%s: %s", who, script)
}

func (s *story) editOutside(command string) {
	u := pick(s, alice, bob)
	s.do(u.name, u, fmt.Sprintf("umask %s; cd $C/case; %s", pick(s, "002", "002", "007", "022"), command))
}

func (s *story) file() string { return pick(s, "a", "b", "c", "a", "b", "d/a", "d/b", "d/e/a", "p/a") }

// text is never the same twice, and always of one size.
func (s *story) text() string {
	s.lastText++
	return fmt.Sprintf("t%04d", s.lastText)
}

// write never goes through a link, by which a job could reach central storage behind the model's back.
func (s *story) write() string {
	name := s.file()
	return fmt.Sprintf("mkdir -p %s; test ! -L %s; printf %s >%[2]s", filepath.Dir(name), name, s.text())
}

func (s *story) edit(inJob bool) string {
	name, other, link := s.file(), s.file(), pick(s, "l", "m", "d/l")
	relative, _ := filepath.Rel(filepath.Dir(link), name)
	plain := "test ! -L " + name + "; "
	edits := []string{
		s.write(), s.write(), s.write(), s.write(),
		fmt.Sprintf("printf %s >new; mv new %s || rm new", s.text(), name),
		plain + fmt.Sprintf("time=$(stat -c %%.9Y %s); printf %s >%[1]s; touch -d @$time %[1]s", name, s.text()),
		plain + fmt.Sprintf("time=$(stat -c %%.9Y %s); printf %s >%[1]s; touch -d @$time %[1]s", name, s.text()),
		"rm " + pick(s, name, name, link),
		plain + fmt.Sprintf("mv %s %s", name, other),
		plain + fmt.Sprintf("ln -f %s %s", name, other),
		fmt.Sprintf("ln -sf %s %s", relative, link),
		fmt.Sprintf("ln -sf $C/case/%s %s", name, link),
		plain + fmt.Sprintf("printf %s >%s; chmod %s %[2]s", s.text(), name, pick(s, "600", "640", "664")),
		plain + fmt.Sprintf("printf %s >%s; setfacl -m %s %[2]s", s.text(), name, pick(s, "u:outsider:r,g::-,o::-", "u:outsider:-", "u:alice:rw,u:bob:rw")),
		"mkdir -p p; chmod " + pick(s, "700", "700", "775") + " p",
	}
	if inJob {
		edits = append(edits,
			fmt.Sprintf("ln -sf $B/case/%s %s", name, link),
			fmt.Sprintf("test -f $C/case/%s; test ! -L $C/case/%[1]s; rm -f %[1]s; ln -s $C/case/%[1]s %[1]s", name),
			fmt.Sprintf("printf %s >$B/%[1]s; chmod %s $B/%[1]s; ln -sf $B/%[1]s %[3]s", s.text(), pick(s, "600", "644"), link))
	} else {
		edits = append(edits, plain+"chmod "+pick(s, "600", "664")+" "+name, "setfacl -d -m g:project:rwx,o::- d")
	}
	return pick(s, edits...)
}

// begin stages in the whole directory if the user can read it, or some files, or nothing.
func (s *story) begin() {
	u, central := pick(s, alice, bob), s.probe(s.top())
	readable := slices.DeleteFunc(central.paths(), func(path string) bool { return !central[path].isLink() && !strings.Contains(central[path].can[u], "r") })
	p := &player{memory: memory{base: tree{}, centralBase: tree{}, saved: map[string]bool{}}, umask: pick(s, "022", "002", "007", "077")}
	var directives, staged []string
	switch roll := s.random.IntN(8); {
	case roll == 0:
	case roll > 1 && len(readable) == len(central):
		directives, staged, p.listed = []string{"#DW stage_in type=directory source=$C/case destination=$B/case"}, readable, true
	default:
		staged = slices.DeleteFunc(readable, func(path string) bool { return !central[path].isFile() })
		for _, path := range staged {
			directives = append(directives, fmt.Sprintf("#DW stage_in type=file source=$C/case/%s destination=$B/case/%[1]s", path))
		}
	}
	s.lastJob++
	what := fmt.Sprint(staged)
	if p.listed {
		what = "the directory"
	}
	s.say("job %d of %s stages in %s", s.lastJob, u.name, what)
	var err error
	p.job, err = s.start(s.lastJob, u, append(directives, "#DW stage_out type=directory source=$B/case destination=$C/case")...)
	s.running = append(s.running, p)
	s.must(err)
	s.run(u, "mkdir -p $B/case", p.env()...)
	p.resolved, err = filepath.EvalSymlinks(p.top())
	s.must(err)
	s.judgeCopyIn(p, central, staged)
}

func (s *story) judgeCopyIn(p *player, central tree, paths []string) {
	arrived := s.snapshot(p.top())
	for _, path := range paths {
		if central[path].isDir() {
			continue
		}
		if arrived[path] == nil || arrived[path].kind != central[path].kind || central[path].reads != "" && arrived[path].reads != central[path].reads {
			s.t.Fatalf("%s: job %s was given %v for %v", path, p.id, arrived[path], central[path])
		}
		p.base[path], p.centralBase[path], p.saved[path] = arrived[path], central[path], false
	}
}

func (s *story) copyInBackground(p *player) {
	name, script := s.file(), "dacctl stage wait $(dacctl stage %s %s/case/%s %s/case/%[3]s)"
	if s.random.IntN(3) == 0 {
		if central := s.probe(s.top()); central[name].isFile() && strings.Contains(central[name].can[p.user], "r") && !s.look(p.top()+"/"+name).isLink() {
			s.say("job %s: dacctl stage in of %s", p.id, name)
			s.run(p.user, fmt.Sprintf(script, "in", "$C", name, "$B"), p.env()...)
			s.judgeCopyIn(p, central, []string{name})
		}
		return
	}
	if s.random.IntN(2) == 0 || strings.Contains(name, "/") || !s.look(p.top()+"/"+name).isFile() {
		name = "."
	}
	s.say("job %s: dacctl stage out of %s", p.id, name)
	s.save([]*player{p}, name, func(p *player) error {
		_, err := s.try(p.user, fmt.Sprintf(script, "out", "$B", name, "$C"), p.env()...)
		if err != nil { // so that the stage-out does not try it again
			_, _ = s.try(p.user, "dacctl stage cancel", p.env()...)
		}
		return err
	})
}

// end lets the first jobs stage out at the same moment.
func (s *story) end(count int) {
	ending := s.running[:count]
	for i, p := range ending {
		s.say("job %s ends%s", p.id, strings.Repeat(" at the same time", i))
	}
	s.save(ending, ".", (*player).stageOut)
	s.running = s.running[count:]
	for _, p := range ending {
		p.drop()
	}
}

func (s *story) save(players []*player, only string, copyOne func(*player) error) {
	all := save{top: s.top(), before: s.probe(s.top())}
	for _, p := range players {
		c := &copyOut{player: p, files: s.snapshot(p.top()), followed: tree{}}
		if only != "." {
			c.files = tree{only: c.files[only]}
		}
		for path, n := range c.files {
			c.followed[path] = s.look(n.leadsTo)
		}
		all.copies = append(all.copies, c)
	}
	var copying sync.WaitGroup
	for _, c := range all.copies {
		copying.Go(func() { c.failure = copyOne(c.player) })
	}
	copying.Wait()
	for _, c := range all.copies {
		c.conflicts = c.reported("conflicts")
	}
	all.after = s.probe(s.top())
	if complaints := all.judge(); len(complaints) > 0 {
		s.t.Fatal(strings.Join(complaints, "\n"))
	}
	all.learn()
}
