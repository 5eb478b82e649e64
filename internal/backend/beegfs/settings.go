package beegfs

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// settings is the text of a configuration file.
type settings struct {
	strings.Builder
	major int
}

func (s *settings) set(key string, value any) { fmt.Fprintf(s, "%s = %v\n", key, value) }

func (s *settings) port(service string, port int) {
	switch key := "conn" + service + "Port"; {
	case s.major > 7:
		s.set(key, port)
	case service == "Client":
		s.set(key+"UDP", port)
	default:
		s.set(key+"TCP", port)
		s.set(key+"UDP", port)
	}
}

// common returns what every daemon and client is told.
func common(v protocol.Volume, major int, secretFile string, rdma bool) *settings {
	s := &settings{major: major}
	s.set("sysMgmtdHost", v.Slices[0].Address)
	s.port("Mgmtd", v.Port+managerPort)
	s.set("connAuthFile", secretFile)
	s.set("connUseRDMA", rdma)
	s.set("sysUpdateTargetStatesSecs", 5) // by default a new target would wait minutes for its first file
	return s
}

// A daemon is one server process, with its settings.
type daemon struct {
	program  backend.Program
	dir      string
	settings string
	args     []string
	zone     *int
}

func (d daemon) settingsFile() string { return filepath.Join(d.dir, "settings") }

// newDaemon stays in the foreground, and logs to its output. It is told by an
// argument whether it may start afresh, so that the change needs no restart.
func (p part) newDaemon(program backend.Program, name string, slice int, s *settings) daemon {
	s.set("connInterfacesList", p.interfaceOf(slice))
	s.set("logLevel", 2)
	d := daemon{program: program, dir: filepath.Join(p.dir, name), settings: s.String(), zone: p.Slices[slice].NUMA}
	d.args = []string{"cfgFile=" + d.settingsFile(), fmt.Sprint("storeAllowFirstRunInit=", slice >= p.Made)}
	return d
}

// interfaceOf names the only interface that a slice's daemon advertises.
func (p part) interfaceOf(slice int) string {
	for _, r := range p.network.Rails {
		if r.Address == p.Slices[slice].Address {
			return r.Interface
		}
	}
	return p.network.Rails[0].Interface // the controller has yet to hear of a new address
}

func (p part) dataDir(name string) string { return filepath.Join(p.metadata().Dir, name) }

// BeeGFS avoids a target with less room than these. Its own limits suit disks of many TiB, and growth may add the smallest slice.
const (
	lowSpace       = int64(64 * model.MiB)
	emergencySpace = int64(16 * model.MiB)
)

func (p part) manager() daemon {
	if p.major > 7 {
		return p.manager8()
	}
	s := common(p.Volume, p.major, p.secretFile(), false)
	s.set("storeMgmtdDirectory", p.dataDir(managerName))
	s.set("tuneStorageSpaceLowLimit", lowSpace)
	s.set("tuneStorageSpaceEmergencyLimit", emergencySpace)
	s.set("tuneStorageInodesLowLimit", 1000)
	s.set("tuneStorageInodesEmergencyLimit", 100)
	s.set("tuneStorageDynamicPools", false)
	return p.newDaemon(mgmtd, managerName, 0, s)
}

func (p part) database() string { return filepath.Join(p.dataDir(managerName), "db.sqlite") }

func (p part) manager8() daemon {
	s := &settings{}
	s.set("db-file", strconv.Quote(p.database()))
	s.set("auth-file", strconv.Quote(p.secretFile()))
	s.set("log-target", `"stderr"`)
	s.set("beemsg-port", p.Port+managerPort)
	s.set("grpc-port", p.Port+grpcPort)
	s.set("tls-disable", true) // only this host's own tool speaks gRPC
	s.set("interfaces", fmt.Sprintf("[%q]", p.interfaceOf(0)))
	fmt.Fprintln(s, "[cap-pool-storage-limits]")
	s.set("space-low", fmt.Sprintf(`"%d"`, lowSpace))
	s.set("space-emergency", fmt.Sprintf(`"%d"`, emergencySpace))
	s.set("inodes-low", `"1000"`)
	s.set("inodes-emergency", `"100"`)
	d := daemon{program: mgmtd, dir: filepath.Join(p.dir, managerName), settings: s.String(), zone: p.Slices[0].NUMA}
	d.args = []string{"--config-file", d.settingsFile()}
	return d
}

// initDatabase makes the database of version 8, under a name of the caller's.
func (p part) initDatabase(path string) backend.Command {
	return mgmtd.With("--config-file", p.manager().settingsFile(), "--init", "--db-file", path)
}

func (p part) stripes() int { return cmp.Or(p.Layout.StripeCount, MostStripes) }

func (p part) metaServer() daemon {
	s := common(p.Volume, p.major, p.secretFile(), p.network.RDMA)
	s.port("Meta", p.Port+metaPort)
	s.set("storeMetaDirectory", p.dataDir(metaName))
	s.set("storeClientXAttrs", true)
	s.set("tuneDefaultChunkSize", int64(p.Layout.ChunkSize))
	s.set("tuneDefaultNumStripeTargets", p.stripes())
	return p.newDaemon(meta, metaName, 0, s)
}

// storageServer has the port, the rail and the zone of the slice first.
func (p part) storageServer(first int, indexes []int) daemon {
	var dirs []string
	for _, i := range indexes {
		dirs = append(dirs, p.targetDir(i))
	}
	s := common(p.Volume, p.major, p.secretFile(), p.network.RDMA)
	s.port("Storage", p.Slices[first].Port)
	s.set("storeStorageDirectory", strings.Join(dirs, ","))
	s.set("tuneFileReadSize", "1m")
	s.set("tuneFileWriteSize", "1m")
	return p.newDaemon(storage, storagePrefix+strconv.Itoa(first), first, s)
}

func clientSettings(v protocol.Volume, major int, secretFile string, port int, rdma bool) string {
	s := common(v, major, secretFile, rdma)
	s.port("Client", port)
	if major == 7 {
		s.set("logType", "syslog") // with the next line, this does without beegfs-helperd
	}
	s.set("sysMountSanityCheckMS", 0)
	s.set("connUnmountRetries", false) // or an unmount would wait ten minutes for dead servers
	s.set("sysXAttrsEnabled", true)
	s.set("sysSessionCheckOnClose", true) // close then reports writes that a server's crash has lost
	s.set("tuneUseGlobalFileLocks", true)
	s.set("tuneUseGlobalAppendLocks", true)
	s.set("tuneStatFsCacheSecs", 0)
	return s.String()
}
