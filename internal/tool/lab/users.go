package lab

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
)

// A user has a group of the same name and number.
type user struct {
	name, home string
	id         uint32
	inProject  bool
}

// projectGroup is the group that alice and bob have in common.
const projectGroup = 61100

// The numbers lie in a range that Debian does not give to people.
var (
	root   = user{"root", "/root", 0, false}
	slurm  = user{"slurm", "/", 61000, false}
	people = []user{{"alice", "/central/alice", 61001, true}, {"bob", "/central/bob", 61002, true}}
	users  = append([]user{root, slurm, {"nobody", "/", 65534, false}}, people...)
)

func findUser(name string) (user, error) {
	var names []string
	for _, u := range users {
		if u.name == name {
			return u, nil
		}
		names = append(names, u.name)
	}
	return user{}, fmt.Errorf("%w user %q; its users are %s", ErrUnknownName, name, strings.Join(names, ", "))
}

// accountFiles returns the text of /etc/passwd and /etc/group.
func accountFiles() (passwd, group string) {
	var members []string
	for _, u := range users {
		passwd += fmt.Sprintf("%s:x:%d:%d::%s:/bin/bash\n", u.name, u.id, u.id, u.home)
		group += fmt.Sprintf("%s:x:%d:\n", u.name, u.id)
		if u.inProject {
			members = append(members, u.name)
		}
	}
	return passwd, group + fmt.Sprintf("project:x:%d:%s\n", projectGroup, strings.Join(members, ","))
}

// command prepares a command as after logging in. Its Path is left to startIn.
func (u user) command(args []string) *exec.Cmd {
	credential := &syscall.Credential{Uid: u.id, Gid: u.id, Groups: []uint32{u.id}}
	if u.inProject {
		credential.Groups = append(credential.Groups, projectGroup)
	}
	return &exec.Cmd{
		Args: args, Dir: u.home, SysProcAttr: &syscall.SysProcAttr{Credential: credential},
		Env: []string{"PATH=" + hostPath, "HOME=" + u.home, "USER=" + u.name, "LOGNAME=" + u.name, "SHELL=/bin/bash"},
	}
}
