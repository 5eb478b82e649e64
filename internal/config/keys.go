package config

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"dataaccelerator/internal/backend/directory"
	"dataaccelerator/internal/backend/moosefs"
	"dataaccelerator/internal/buffer"
)

func (c *Config) read(d *document) {
	good := d.take("", "at the top of the file", d.top, keys{
		"name":       one(&c.Name, "s1", parseName),
		"roles":      list(&c.Roles, "storage", oneOf(buffer.Roles...)),
		"address":    one(&c.Address, "10.0.0.11", parseIP),
		"switch":     one(&c.Switch, "leaf1", parseName),
		"state_dir":  one(&c.StateDir, "/var/lib/dac", parsePath),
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
	if (c.Etcd.Cert == "") != (c.Etcd.Key == "") {
		d.refuse(".etcd", "[etcd] has only one of cert and key; give both")
	}
}

func (n *Network) keys() keys {
	return keys{
		"rails": list(&n.Rails, "eth0", parseName),
		"routing": one(&n.Apply, "check", func(text string) (bool, error) {
			way, err := oneOf("check", "apply")(text)
			return way == "apply", err
		}),
	}
}

func (s *Storage) keys() keys {
	return keys{
		"drives": list(&s.Drives, "/dev/nvme*n1", parseGlob),
		"memory": one(&s.Memory, "64GiB", parseSize),
		"erase": one(&s.Zero, "discard", func(text string) (bool, error) {
			way, err := oneOf("discard", "zero")(text)
			return way == "zero", err
		}),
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
		"hold_command":         one(&c.HoldCommand, "/etc/dac/tell-owner", parsePath),
		"stall_limit":          one(&c.StallLimit, "10m", parseDuration),
		"linger_limit":         one(&c.LingerLimit, "2m", parseDuration),
		"absence_limit":        one(&c.AbsenceLimit, "2m", parseDuration),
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

func (p *Pool) keys() keys {
	return keys{
		"name":       one(&p.Name, "default", parseName),
		"backend":    one(&p.Backend, moosefs.Name, oneOf[string](moosefs.Name, directory.Name)),
		"grain":      one(&p.Grain, "16GiB", parseSize),
		"user_limit": one(&p.UserLimit, "10TiB", parseSize),
		"path":       one(&p.Path, "/scratch/dac", parsePath),
		"capacity":   one(&p.Capacity, "100TiB", parseSize),
	}
}

func (c *Config) readPools(d *document, value any) error {
	notTables := errors.New("start each pool with the line [[pool]], in double brackets")
	tables, _ := value.([]any)
	if len(tables) == 0 {
		return notTables
	}
	c.Pools = nil
	for i, element := range tables {
		table, ok := element.(map[string]any)
		if !ok {
			return notTables
		}
		place, p := ".pool."+strconv.Itoa(i), Pool{Name: "default", Backend: moosefs.Name}
		if !d.take(place, "under [[pool]]", table, p.keys()) {
			continue
		}
		p.complete(d, place)
		if slices.ContainsFunc(c.Pools, func(earlier Pool) bool { return earlier.Name == p.Name }) {
			d.refuse(place+".name", "an earlier pool is named %s too; give each its own name", p.Name)
		}
		c.Pools = append(c.Pools, p)
	}
	return nil
}

// complete fills in and checks what depends on the backend.
func (p *Pool) complete(d *document, place string) {
	least := buffer.MiB
	if p.Backend == directory.Name {
		p.Grain = cmp.Or(p.Grain, least)
		if p.Path == "" || p.Capacity == 0 {
			d.refuse(place, `a directory pool needs a path and a capacity, such as path = "/scratch/dac" and capacity = "100TiB"`)
		} else if p.Capacity < p.Grain {
			d.refuse(place+".capacity", "capacity: %s is below the grain; give %s or more", p.Capacity, p.Grain.Exact())
		}
		p.Capacity -= p.Capacity % p.Grain
	} else {
		least, p.Grain = moosefs.Cost.MinSlice, cmp.Or(p.Grain, defaultGrain)
		if p.Path != "" || p.Capacity != 0 {
			d.refuse(place, `a %s pool is made of adopted drives; remove path and capacity, or set backend = "directory"`, p.Backend)
		}
	}
	switch {
	case p.Grain < least:
		d.refuse(place+".grain", "grain: %s is below the smallest slice of %s; give %s or more", p.Grain, p.Backend, least.Exact())
	case p.Grain%buffer.MiB != 0:
		d.refuse(place+".grain", "grain: it must be whole MiB; give %s, or use a binary unit such as GiB", p.Grain.RoundUp(buffer.MiB).Exact())
	case p.UserLimit != 0 && p.UserLimit < p.Grain:
		d.refuse(place+".user_limit", "user_limit: %s is below the grain; give %s or more", p.UserLimit, p.Grain.Exact())
	}
}
