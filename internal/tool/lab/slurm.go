package lab

import (
	"fmt"
	"os/exec"

	"dataaccelerator/internal/scheduler/slurm/conf"
)

const slurmStateDir = "/var/spool/slurmctld"

// The nodes claim many CPUs so that jobs run side by side.
const slurmConfig = `ClusterName=lab
SlurmctldHost=ctl
SlurmUser=slurm
StateSaveLocation=` + slurmStateDir + `
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
SlurmdTimeout=60
SchedulerParameters=sched_interval=1,sched_min_interval=0,batch_sched_delay=0,bf_interval=1
NodeName=c[1-%d] CPUs=64
PartitionName=lab Nodes=ALL Default=YES
`

func (s Spec) slurmFiles() (map[string]string, error) {
	files := map[string]string{
		"/etc/slurm/slurm.conf":  fmt.Sprintf(slurmConfig, s.Compute),
		"/etc/slurm/cgroup.conf": "CgroupPlugin=" + IdleCgroupPlugin() + "\n",
	}
	if s.Bare {
		return files, nil
	}
	ours, err := conf.Site{Plugin: s.Plugin, Dacctl: binDir + "/dacctl", DefaultPool: defaultPool}.Files()
	for _, f := range ours {
		files["/etc/slurm/"+f.Name] += f.Text
	}
	return files, err
}

// IdleCgroupPlugin keeps slurmd away from the machine's cgroups. Older Slurm
// cannot disable the plugin, but its v1 does nothing unless another plugin asks.
func IdleCgroupPlugin() string {
	var name string
	var year int
	if slurmd, err := findProgram("slurmd", systemPath); err == nil {
		version, _ := exec.Command(slurmd, "-V").Output() // a broken slurmd says so when it is started
		_, _ = fmt.Sscanf(string(version), "%s %d", &name, &year)
	}
	if year >= 24 {
		return "disabled"
	}
	return "cgroup/v1"
}
