package lab

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// With a CentralRate, the fabric serves /central from a MooseFS whose own files
// lie in the lab's central directory. Otherwise hosts see that directory itself.

const centralSettings = `WORKING_USER = root
WORKING_GROUP = root
NICE_LEVEL = 0
DISABLE_OOM_KILLER = 0
`

func centralFiles() map[string]string {
	return map[string]string{
		"/etc/central/master.cfg": centralSettings + `DATA_PATH = /central/master
EXPORTS_FILENAME = /etc/central/exports
TOPOLOGY_FILENAME = /dev/null
`,
		"/etc/central/chunkserver.cfg": centralSettings + `DATA_PATH = /central/chunkserver
HDD_CONF_FILENAME = /etc/central/drives
HDD_TEST_SPEED = 0
MASTER_RECONNECTION_DELAY = 1
MASTER_HOST = ` + centralNetwork.address(fabric) + "\n",
		"/etc/central/exports": "* / rw,alldirs,admin,maproot=0:0\n",
		"/etc/central/drives":  "/central/chunks\n",
	}
}

func centralServers() []service {
	return []service{
		{name: "mfsmaster", command: always("mfsmaster", "-f", "-a", "-c", "/etc/central/master.cfg")},
		{name: "mfschunkserver", command: always("mfschunkserver", "-f", "-c", "/etc/central/chunkserver.cfg")},
	}
}

func centralClient() service {
	return service{name: "central", command: func() []string {
		if !isListening("tcp", centralNetwork.address(fabric)+":9421") {
			return nil
		}
		_ = unix.Unmount(centralDir, unix.MNT_DETACH) // a killed client leaves a dead mount
		return []string{"mfsmount", centralDir, "-f", "-H", centralNetwork.address(fabric), "-o", "mfsnice=0,mfsallowoomkiller"}
	}}
}

// centralMounted reports whether the tree that starts at top has a working /central.
func centralMounted(top string) bool {
	var host, central unix.Stat_t
	return unix.Stat(top+"/", &host) == nil && unix.Stat(top+centralDir, &central) == nil && host.Dev != central.Dev
}

// layOutCentral runs before any host does.
func (l *Lab) layOutCentral() error {
	if l.CentralRate == "" {
		return makeHomes(l.dir)
	}
	for _, name := range []string{"master", "chunkserver", "chunks"} {
		if err := os.Mkdir(l.path("central", name), 0o700); err != nil {
			return err
		}
	}
	return os.WriteFile(l.path("central", "master", "metadata.mfs"), []byte("MFSM NEW"), 0o600)
}

// prepareCentral returns when a central MooseFS has room, and the users' homes.
func (l *Lab) prepareCentral(ctx context.Context) error {
	if l.CentralRate == "" {
		return nil
	}
	p, err := l.findProcess(controller.name)
	if err != nil {
		return err
	}
	defer p.close()
	err = await(ctx, "central storage", func(context.Context) error {
		var space unix.Statfs_t
		if !centralMounted(p.path("")) || unix.Statfs(p.path(centralDir), &space) != nil || space.Bavail == 0 {
			return errors.New("it is not mounted, or has no room")
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, args := range [][]string{{"mfssetgoal", "1"}, {"mfssettrashtime", "0"}, {"chmod", "755"}} {
		if _, err := l.run(ctx, controller, append(args, centralDir)...); err != nil {
			return err
		}
	}
	return makeHomes(p.path(""))
}

func makeHomes(top string) error {
	for _, u := range people {
		if err := errors.Join(os.Mkdir(top+u.home, 0o750), os.Chown(top+u.home, int(u.id), int(u.id))); err != nil {
			return fmt.Errorf("make %s's home: %w", u.name, err)
		}
	}
	return nil
}
