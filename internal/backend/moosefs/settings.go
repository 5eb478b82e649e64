package moosefs

import (
	"fmt"
	"strings"

	"dataaccelerator/internal/model"
)

const loopback = "127.0.0.1"

// serverKey is the password between the master and its chunkservers.
func (p part) serverKey() string { return p.KeyFor("chunkserver") }

// trashKey is the password with which the leading server empties the trash.
func (p part) trashKey() string { return p.KeyFor("trash") }

// daemonSettings undoes the defaults that would put a daemon before the rest of its host.
func (p part) daemonSettings(data string) string {
	return fmt.Sprintf(`WORKING_USER = root
WORKING_GROUP = root
FILE_UMASK = 077
NICE_LEVEL = 0
DISABLE_OOM_KILLER = 0
SYSLOG_IDENT = dac-%s
DATA_PATH = %s
AUTH_CODE = %s
`, p.ID, data, p.serverKey())
}

// reserve is the room that the master holds back.
func (p part) reserve() model.Size { return spare * model.Size(len(p.Slices)) }

// allRoom is a reserve that exceeds any volume.
const allRoom = model.Size(1 << 60)

// closedSettings are those that a master starts with. No client can reach it yet.
func (p part) closedSettings() string { return p.masterSettings(loopback, 0) }

// openSettings are those that a master reloads.
func (p part) openSettings(reserve model.Size) string {
	return p.masterSettings(p.Slices[0].Address, reserve) +
		`# Let go of the files of a client that has died. One that lives gives up on its calls much sooner.
SESSION_SUSTAIN_TIME = 3600
`
}

func (p part) masterSettings(clientAddress string, reserve model.Size) string {
	return p.daemonSettings(p.metadataDir()) + fmt.Sprintf(`EXPORTS_FILENAME = %[1]s
TOPOLOGY_FILENAME = /dev/null
MATOML_LISTEN_HOST = 127.0.0.1
MATOML_LISTEN_PORT = %[3]d
MATOCS_LISTEN_HOST = %[2]s
MATOCS_LISTEN_PORT = %[4]d
MATOCL_LISTEN_HOST = %[7]s
MATOCL_LISTEN_PORT = %[5]d
RESERVE_SPACE = %[6]d
# Never forget the absent chunkserver, which makes writers queue for a busy slice.
CS_DAYS_TO_REMOVE_UNUSED = 0
# Free deleted chunks as fast as MooseFS will, and move none behind the job's back.
REPLICATIONS_DELAY_INIT = 0
CHUNKS_LOOP_MIN_TIME = 60
CHUNKS_SOFT_DEL_LIMIT = 1000
CHUNKS_HARD_DEL_LIMIT = 2000
CHUNKS_WRITE_REP_LIMIT = 0
CHUNKS_READ_REP_LIMIT = 0
# Log each change before it is answered. A background writer would lose what it is behind by if it were killed.
CHANGELOG_SAVE_MODE = 1
# Keep little history. With fewer than 2 logs, the hourly save divides by zero.
BACK_LOGS = 2
BACK_META_KEEP_PREVIOUS = 1
CHANGELOG_PRESERVE_SECONDS = 1
MISSING_LOG_CAPACITY = 1000
PRIORITY_QUEUES_LENGTH = 10000
`, p.masterFile("exports.cfg"), p.Slices[0].Address,
		p.Port+metaloggerPort, p.Port+chunkserverPort, p.Port+clientPort, int64(reserve), clientAddress)
}

// exports names no addresses, because the firewall follows the peers.
func (p part) exports() string {
	const common = "mingoal=1,maxgoal=1"
	guest := fmt.Sprintf("maproot=%[1]d:%[2]d,mapall=%[1]d:%[2]d", p.Owner.UID, p.Owner.GID)
	var text strings.Builder
	for _, export := range []struct {
		access  model.Access
		options string
	}{
		{model.OwnAccess, "rw,admin,maproot=0:0"},
		{model.GuestWrite, "rw," + guest},
		{model.GuestRead, "ro," + guest},
	} {
		fmt.Fprintf(&text, "* / %s,%s,password=%s\n", export.options, common, p.KeyFor(export.access))
	}
	fmt.Fprintf(&text, "* %s rw,password=%s\n", trashPath, p.trashKey())
	return text.String()
}

// chunkserverSettings has zeros stored like any data, so that a file which was written in full has its room.
func (p part) chunkserverSettings(c chunkserver, data, drives string) string {
	return p.daemonSettings(data) + fmt.Sprintf(`HDD_CONF_FILENAME = %s
MASTER_HOST = %s
MASTER_PORT = %d
MASTER_RECONNECTION_DELAY = 1
BIND_HOST = %[4]s
CSSERV_LISTEN_HOST = %[4]s
CSSERV_LISTEN_PORT = %[5]d
HDD_TEST_SPEED = 0
HDD_SPARSIFY_ON_WRITE = 0
HDD_REBALANCE_UTILIZATION = 0
`, drives, p.Slices[0].Address, p.Port+chunkserverPort, c.Address, c.Port)
}

// driveList gives each slice a margin, not a size: under a size, MooseFS only
// estimates the room in use, from the average chunk of some time ago.
func (p part) driveList(c chunkserver) string {
	var text strings.Builder
	for _, i := range c.indexes {
		if p.Spare || p.WasSpare {
			text.WriteString("~") // or else it would take the slice's stretching for damage
		}
		fmt.Fprintf(&text, "%s -%dB\n", p.chunkDir(i), int64(p.hidden(i)))
	}
	return text.String()
}
