package config

import (
	"strings"

	"dataaccelerator/internal/model"
)

func (c *Config) read(d *document) {
	good := d.take("", "at the top of the file", d.top, keys{
		"name":       one(&c.Name, "s1", parseName),
		"roles":      list(&c.Roles, "storage", oneOf(model.Roles...)),
		"address":    one(&c.Address, "10.0.0.11", parseIP),
		"switch":     one(&c.Switch, "leaf1", parseName),
		"state_dir":  one(&c.StateDir, "/var/lib/dac", parsePath),
		"log_format": either(&c.JSONLog, "text", "json"),
		"status":     d.table("status", c.Status.keys()),
		"network":    d.table("network", c.Network.keys()),
		"storage":    d.table("storage", c.Storage.keys()),
		"controller": d.table("controller", c.Controller.keys()),
		"etcd":       d.table("etcd", c.Etcd.keys()),
		"pool":       func(value any) error { return c.readPools(d, value) },
	})
	if !good {
		return
	}
	if len(c.Etcd.Endpoints) == 0 && c.Etcd.CA+c.Etcd.Cert+c.Etcd.Key != "" {
		d.refuse(".etcd", "[etcd] has no endpoints; add them, or remove the table to use the embedded etcd")
	}
	if (c.Status.Cert == "") != (c.Status.Key == "") {
		d.refuse(".status", "[status] has only one of cert and key; give both")
	}
	if (c.Etcd.Cert == "") != (c.Etcd.Key == "") {
		d.refuse(".etcd", "[etcd] has only one of cert and key; give both")
	}
}

func (n *Network) keys() keys {
	return keys{
		"rails":       list(&n.Rails, "eth0", parseName),
		"routing":     either(&n.Apply, "check", "apply"),
		"lnet":        one(&n.LNet, "o2ib", parseLNet),
		"lnet_routes": list(&n.Routes, "o2ib1 via 10.0.0.254@o2ib", parseRoute),
		"nvme_tcp":    yesOrNo(&n.Fabrics),
		"rdma":        yesOrNo(&n.RDMA),
	}
}

func (s *Storage) keys() keys {
	return keys{
		"drives": list(&s.Drives, "/dev/nvme*n1", parseGlob),
		"memory": one(&s.Memory, "64GiB", parseSize),
		"erase":  either(&s.Zero, "discard", "zero"),
	}
}

func (c *Controller) keys() keys {
	return keys{
		"listen":               one(&c.Listen, ":7421", parseListen),
		"advertise":            one(&c.Advertise, "ctl:7421", parseHostPort),
		"slurm_user":           one(&c.SlurmUser, "slurm", func(text string) (string, error) { return text, nil }),
		"central_roots":        list(&c.CentralRoots, "/projects", parsePath),
		"mount_root":           one(&c.MountRoot, "/mnt/dac", parsePath),
		"hold":                 one(&c.Hold, "4d", parseDuration),
		"history":              one(&c.History, "30d", parseDuration),
		"hold_command":         one(&c.HoldCommand, "/etc/dac/tell-owner", parsePath),
		"stall_limit":          one(&c.StallLimit, "10m", parseDuration),
		"linger_limit":         one(&c.LingerLimit, "2m", parseDuration),
		"absence_limit":        one(&c.AbsenceLimit, "2m", parseDuration),
		"central_bandwidth":    one(&c.Bandwidth, "20GB/s", model.ParseRate),
		"verify":               yesOrNo(&c.Verify),
		"loop_swap":            yesOrNo(&c.LoopSwap),
		"trailing_slash":       either(&c.RsyncSlashes, "ignore", "rsync"),
		"step_limit":           one(&c.StepLimit, "2m", parseDuration),
		"queue_period":         one(&c.QueuePeriod, "1m", parseDuration),
		"mgs_drive":            one(&c.ManagerDrive, "s1:/dev/nvme0n1", parseDrive),
		"certificate_lifetime": one(&c.CertificateLifetime, "180d", parseCertificateLifetime),
		"ports": one(&c.FirstPort, "61000-65535", func(text string) (first int, err error) {
			first, c.LastPort, err = parsePorts(text)
			return first, err
		}),
	}
}

func (e *Etcd) keys() keys {
	return keys{
		"endpoints": list(&e.Endpoints, "https://etcd1:2379", parseEndpoint),
		"ca":        one(&e.CA, "/etc/dac/etcd-ca.pem", parsePath),
		"cert":      one(&e.Cert, "/etc/dac/etcd.pem", parsePath),
		"key":       one(&e.Key, "/etc/dac/etcd-key.pem", parsePath),
	}
}

func (s *Status) keys() keys {
	return keys{
		"listen": one(&s.Listen, DefaultStatus, func(text string) (string, error) {
			if strings.EqualFold(text, "off") {
				return "", nil
			}
			return parseListen(text)
		}),
		"token_file": one(&s.TokenFile, "/etc/dac/status.token", parsePath),
		"cert":       one(&s.Cert, "/etc/dac/status.pem", parsePath),
		"key":        one(&s.Key, "/etc/dac/status-key.pem", parsePath),
	}
}
