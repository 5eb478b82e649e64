package stage

import (
	"io/fs"
	"os"
	"os/exec"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

const project, secret = 54400, 54401

// asRoot prepares what the user could not.
func (s *site) asRoot(commands string) {
	s.Helper()
	need.Root(s.T)
	need.Program(s.T, "setfacl", "acl")
	cmd := exec.Command("sh", "-exc", "umask 022; "+commands)
	cmd.Dir = s.central
	cmd.Env = append(os.Environ(), "B="+s.striped, "me=54321", "mine=54322", "colleague=54300", "project=54400", "secret=54401", "foreign=54402")
	if output, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%v:\n%s", err, output)
	}
}

// asMember copies the whole buffer as a user who is in the groups project and secret too.
func (s *site) asMember(out bool, central string) *model.Transfer {
	s.Helper()
	j := s.job(out, line(model.Directory, s.central+"/"+central, "."))
	w, err := start(j)
	s.check(err)
	go w.sendInput(order{j, identity{User: s.user, Groups: []uint32{s.user.GID, project, secret}}}, Line{}, s.Context().Done())
	o := w.supervise(s.Context(), j.StallLimit, Line{})
	if o.Error != "" {
		s.Fatal(o.Error)
	}
	return o.Transfer
}

// is and acl are shell functions that compare a file's mode and owners, and its ACL.
const is = `is() { test "$(stat -c '%a %u %g' $1)" = "$2 $3 $4"; }; acl() { test "$(getfacl -cnE $1 | xargs)" = "$2"; }; `

func TestAProjectKeepsItsGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot("install -d -m 2770 -o $me -g $project p")
	s.sh("mkdir $B/d; printf 1 >$B/d/f; chmod 660 $B/d/f")
	s.asMember(true, "p")
	s.sh("mkdir $B/d/e; printf 2 | tee $B/d/g $B/d/e/h $B/d/private >$B/d/secret; chmod 600 $B/d/private")
	s.asRoot("chgrp $secret $B/d/secret; chmod 640 $B/d/secret")
	s.asMember(true, "p")
	s.asRoot(is + `is p 2770 $me $project; is p/d 2755 $me $project; is p/d/e 2755 $me $project
		is p/d/f 660 $me $project; is p/d/g 644 $me $project; is p/d/e/h 644 $me $project
		is p/d/private 600 $me $project; is p/d/secret 600 $me $project`)
}

func TestInventedDirectoriesFollowTheUmask(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("chmod 700 $B; mkdir -m 750 $B/d; printf 1 >$B/d/f")
	j := s.job(true, line(model.Directory, s.central+"/top", "."), line(model.Directory, s.central+"/a/b/d", "d"), line(model.File, s.central+"/c/f", "d/f"))
	j.Umask = new(fs.FileMode(0o007))
	s.succeed(j)
	s.sh(`test "$(stat -c %a top top/d a a/b a/b/d c | xargs)" = "770 750 770 770 750 770"`)
}

func TestExistingDirectoriesKeepTheirRights(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir -p $B/closed/in $B/open out/open; mkdir -m 700 out/closed; chmod 700 $B/open; printf 1 >$B/closed/in/f")
	s.out("out", ".")
	s.sh(`test "$(stat -c %a out out/closed out/open | xargs)" = "755 700 755"; cmp $B/closed/in/f out/closed/in/f`)
}

func TestGroupsAndACLsSurviveTheBuffer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`mkdir -p in/d; cd in; touch listed d/plain grouped lent; chown -R $me:$mine .; chmod 600 listed d/plain
		setfacl -m u:$colleague:rw listed; setfacl -d -m u:$colleague:rwx d; chgrp $secret grouped; chmod 640 grouped
		chown 0:$foreign lent; chmod 660 lent; setfacl -m u:$me:r lent`)
	s.asMember(false, "in")
	s.asMember(true, "out")
	s.asRoot(is + `cd out; acl listed "user::rw- user:$colleague:rw- group::--- mask::rw- other::---"
		acl d/plain "user::rw- group::--- other::---"; test "$(getfacl -cn d)" = "$(getfacl -cn ../in/d)"
		is grouped 640 $me $secret; is lent 660 $me $mine; acl lent "user::rw- user:$me:r-- group::--- mask::rw- other::---"`)
}

func TestADefaultACLIsObeyed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot("install -d -o $me p; setfacl -d -m g:$project:rwx,o::- p")
	s.sh(`mkdir $B/d p/direct; touch $B/d/f $B/key $B/own p/direct/f; chmod 600 $B/key $B/own; setfacl -m u:54300:r $B/own`)
	s.asMember(true, "p")
	s.asRoot(is + `cd p; test "$(getfacl -cn d d/f)" = "$(getfacl -cn direct direct/f)"; is key 600 $me $mine
		acl own "user::rw- user:$colleague:r-- group::--- group:$project:rwx mask::r-- other::---"`)
}

func TestAReplacedFileIsOpenedToNobodyNew(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`install -d -o $me out; cd out; touch narrow grouped foreign listed shared wide linked; chown $me:$mine *; chmod 600 narrow listed linked
		chgrp $secret grouped; chgrp $foreign foreign; chmod 640 grouped foreign; setfacl -m u:$colleague:r listed; chmod 664 shared`)
	s.sh("cd $B; printf new | tee narrow grouped foreign listed shared wide >first; chmod 600 wide; ln first linked; chmod 755 grouped")
	s.asMember(true, "out")
	s.asRoot(is + `cd out; test $(cat *) = newnewnewnewnewnewnewnew; is narrow 600 $me $mine; is grouped 750 $me $secret; is foreign 600 $me $mine
		acl listed "user::rw- user:$colleague:r-- group::--- mask::r-- other::---"; is shared 664 $me $mine; is wide 600 $me $mine; is linked 600 $me $mine`)
}

func TestAColleaguesFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`install -d -m 2775 -o $colleague -g $project p; install -d -m 3775 -o $colleague -g $project p/sticky; cd p
		printf older | tee same shared protected >sticky/shared; chown -R $colleague .; chmod 664 same shared sticky/shared; stat -c %i shared >../inode`)
	s.asMember(false, "p")
	s.sh("cd $B; printf job | tee shared protected >sticky/shared")
	moved := s.asMember(true, "p")
	s.expectConflicts(moved, "p/sticky/shared.conflict-7")
	if moved.WarningCount != 1 || moved.Warnings[0].Path != s.central+"/p/protected" {
		t.Errorf("the warnings are %v", moved.Warnings)
	}
	s.expect(s.central+"/p", contents{"same": "older", "shared": "job", "protected": "job", "sticky/shared": "older", "sticky/shared.conflict-7": "job"})
	s.asRoot(is + `cd p; is . 2775 $colleague $project; is sticky 3775 $colleague $project; is same 664 $colleague $project
		is shared 664 $colleague $project; stat -c %i shared | cmp - ../inode; is protected 644 $me $project`)
	s.sh("printf again >$B/shared")
	s.expectConflicts(s.asMember(true, "p"), "p/sticky/shared.conflict-7")
	s.asRoot(is + "is p/shared 664 $colleague $project; test $(cat p/shared) = again")
}

func TestAColleaguesFileInAnotherGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`install -d -m 2775 -o $colleague -g $project p; cd p; printf older | tee open >private; chown $colleague:54499 *; chmod 666 *`)
	s.asMember(false, "p")
	s.sh("cd $B; printf job | tee open >private; chmod 600 private")
	s.asMember(true, "p")
	s.expect(s.central+"/p", contents{"open": "job", "private": "job"})
	s.asRoot(is + "is p/open 666 $colleague 54499; is p/private 600 $me $project")
}

func TestWhatAJobWithholdsStaysWithheld(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`install -d -o $me p; cd p; touch denied regrouped mine listed; chown $me:$project *; chmod 664 denied; chmod 640 regrouped mine listed
		setfacl -m u:$colleague:r listed`)
	s.asMember(false, "p")
	s.asRoot(`cd $B; printf job | tee denied regrouped mine >listed; setfacl -m u:$colleague:- denied; chgrp $secret regrouped; cd -; cd p
		rm mine; printf theirs >mine; chmod 666 mine; setfacl -m u:$colleague:rw mine; setfacl -m g:$secret:rw listed`)
	s.expectConflicts(s.asMember(true, "p"), "p/mine.conflict-7")
	s.asRoot(is + `cd p; acl denied "user::rw- user:$colleague:--- group::rw- mask::rw- other::r--"; is regrouped 600 $me $project
		acl mine.conflict-7 "user::rw- group::r-- other::---"; acl listed "user::rw- user:$colleague:r-- group::r-- group:$secret:rw- mask::rw- other::---"`)
}
