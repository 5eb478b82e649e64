package lab

import (
	"net"
	"path/filepath"
	"time"

	"dataaccelerator/internal/api"
)

// formedSignal appears in signalDir once every host has joined and the pool has its drives.
const formedSignal = "formed"

const mungeSocket = "/run/munge/munge.socket.2"

// tokenSignal names the file in signalDir with which a kind of host joins.
func tokenSignal(k kind) string { return string(memberRoles[k]) + ".token" }

func formed() bool { return exists(filepath.Join(signalDir, formedSignal)) }

// services returns what a host's init runs.
func (s Spec) services(h host) []service {
	if h == fabric {
		if s.CentralRate == "" {
			return nil
		}
		return centralServers()
	}
	services := []service{
		{name: "munged", command: always("munged", "--foreground", "--seed-file=/run/munge/seed")},
		s.dacdService(h),
	}
	if s.CentralRate != "" {
		services = append(services, centralClient())
	}
	if h.kind == controllerKind && s.replicated() {
		services = append(services, s.etcdService(h))
	}
	switch {
	case h == controller:
		services = append(services, slurmctldService())
	case h.kind == computeKind:
		services = append(services, slurmdService())
	}
	return services
}

func (s Spec) dacdService(h host) service {
	token := filepath.Join(signalDir, tokenSignal(h.kind))
	booted := false
	return service{name: "dacd", input: token, command: func() []string {
		// Only the first start waits, since an outage of central storage is dacd's to handle.
		booted = booted || centralMounted("")
		switch {
		case !booted:
			return nil
		case formed():
			return []string{"dacd"}
		case h.kind == controllerKind:
			hasAuthority := h == controller || exists(filepath.Join(stateDir, authorityFile))
			if !s.replicated() || hasAuthority && etcdIsHealthy() {
				return []string{"dacd", "init"}
			}
		case exists(token):
			return []string{"dacd", "join", "-"}
		}
		return nil
	}}
}

// slurmctldService waits for the pool, which Slurm would otherwise see only at its next poll.
func slurmctldService() service {
	return service{name: "slurmctld", command: func() []string {
		if !formed() || !exists(mungeSocket) {
			return nil
		}
		return []string{"slurmctld", "-D"}
	}}
}

func slurmdService() service {
	rebooted := formed()
	return service{name: "slurmd", command: func() []string {
		switch {
		case !formed() || !exists(mungeSocket):
			return nil
		case rebooted:
			rebooted = false
			return []string{"slurmd", "-D", "-b"} // slurmd cannot see the reboot, since the kernel's uptime goes on
		}
		return []string{"slurmd", "-D"}
	}}
}

func isListening(network, address string) bool {
	connection, err := net.DialTimeout(network, address, time.Second)
	if err == nil {
		connection.Close()
	}
	return err == nil
}

// socket returns the path, from outside, of a host's dacd.
func (p *process) socket() string { return p.path(api.DefaultSocket) }
