// Package dataacc turns the environment file of Cambridge's data-acc into dacd's settings.
package dataacc

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/backend/lustre"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

// A Site is what the file does not say.
type Site struct {
	// Host is the server that it is from.
	Host         string
	CentralRoots []string
}

// settings is the part of dacd.toml that data-acc has a say in.
type settings struct {
	Network struct {
		LNet string `toml:"lnet"`
	} `toml:"network"`
	Storage struct {
		Drives []string `toml:"drives,multiline"`
	} `toml:"storage"`
	Controller struct {
		CentralRoots  []string `toml:"central_roots,omitempty"`
		TrailingSlash string   `toml:"trailing_slash"`
		MGSDrive      string   `toml:"mgs_drive"`
	} `toml:"controller"`
	Etcd  *etcd  `toml:"etcd"`
	Pools []pool `toml:"pool"`
}

type etcd struct {
	Endpoints []string `toml:"endpoints"`
	CA        string   `toml:"ca"`
	Cert      string   `toml:"cert"`
	Key       string   `toml:"key"`
}

type pool struct {
	Name    string `toml:"name"`
	Backend string `toml:"backend"`
	Grain   string `toml:"grain"`
	MDTSize string `toml:"mdt_size"`
	MaxMDTs int    `toml:"max_mdts"`
}

type converter struct {
	*environment
	site  Site
	out   settings
	notes []string
}

func (c *converter) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// Convert returns a dacd.toml that loads. Its comments say what is left to do.
func Convert(text []byte, site Site) (string, error) {
	e, err := readEnvironment(text)
	if err != nil {
		return "", err
	}
	c := &converter{environment: e, site: site}
	given := len(e.values)
	c.convertController()
	c.convertEtcd()
	c.convertPool()
	c.convertDrives()
	c.convertNetwork()
	if len(c.values) == given {
		return "", errors.New("it sets none of data-acc's variables, such as ETCDCTL_ENDPOINTS; name a storage server's dacd.conf")
	}
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		c.note("%s is left out: %s.", name, whyUnused(name))
	}
	if err := errors.Join(c.mistakes...); err != nil {
		return "", err
	}
	body, err := toml.Marshal(c.out)
	if err != nil {
		return "", err
	}
	title := "# Settings for the controller, and for servers like " + site.Host + ", converted from data-acc's."
	result := title + "\n# - " + strings.Join(c.notes, "\n# - ") + "\n\n" + string(body)
	if _, err := config.Parse("the result", []byte(result)); err != nil {
		return "", fmt.Errorf("a value has no like in dacd's settings, so change it first:\n%w", err)
	}
	return result, nil
}

func whyUnused(name string) string {
	switch name {
	case "DACCTL_LOG":
		return "dacctl keeps no log, and dacd logs to the journal"
	case "DAC_ANSIBLE_DIR", "DAC_SKIP_ANSIBLE":
		return "no playbook makes a buffer, and dacctl plan prints the commands that do"
	}
	return "data-acc did not use it either"
}

func (c *converter) convertController() {
	c.out.Controller.TrailingSlash = "rsync"
	c.out.Controller.CentralRoots = c.site.CentralRoots
	if len(c.site.CentralRoots) == 0 {
		c.note(`Under [controller], add where jobs may stage from and to, as in central_roots = ["/home"].`)
	}
}

func (c *converter) convertEtcd() {
	endpoints := c.text("", "ETCDCTL_ENDPOINTS", "ETCD_ENDPOINTS")
	e := &etcd{CA: c.text("", "ETCDCTL_CA_FILE"), Cert: c.text("", "ETCDCTL_CERT_FILE"), Key: c.text("", "ETCDCTL_KEY_FILE")}
	if endpoints == "" || e.CA == "" || e.Cert == "" || e.Key == "" || strings.Contains(endpoints, "http://") {
		c.note("The controller embeds its own etcd, since the file names none that has TLS, and the records hold secrets.")
		return
	}
	for endpoint := range strings.FieldsSeq(strings.ReplaceAll(endpoints, ",", " ")) {
		e.Endpoints = append(e.Endpoints, "https://"+strings.TrimPrefix(endpoint, "https://"))
	}
	c.out.Etcd = e
	c.note("Only controllers use [etcd], so give them its files. Or remove that table, and the controller embeds one.")
}

// devicePattern is a name under /dev, with one place for its number.
var devicePattern = regexp.MustCompile(`^[\w./:-]*%0?\d?d[\w./:-]*$`)

func (c *converter) convertDrives() {
	const mostDrives = 256
	count := c.number(12, mostDrives, "DAC_BRICK_COUNT", "DEVICE_COUNT")
	pattern := c.text("nvme%dn1", "DAC_BRICK_ADDRESS_PATTERN", "DEVICE_TYPE")
	if !devicePattern.MatchString(pattern) {
		c.refuse("DAC_BRICK_ADDRESS_PATTERN=%.60q will not do; give a name with one %%d, such as nvme%%dn1", pattern)
		return
	}
	var drives []string
	for i := range count {
		drives = append(drives, devicePath(fmt.Sprintf(pattern, i)))
	}
	if c.values["DAC_MGS_DEV"] == "" {
		c.note("The file names no disk for the MGS, so /dev/sdb is only data-acc's default.")
	}
	mgs := devicePath(c.text("sdb", "DAC_MGS_DEV"))
	if host := c.text("localhost", "DAC_MGS_HOST"); host != "localhost" {
		c.note("DAC_MGS_HOST is left out: to keep the MGS on %s, change mgs_drive.", host)
	}
	c.out.Storage.Drives = append(drives, mgs)
	c.out.Controller.MGSDrive = c.site.Host + ":" + mgs
	adopt := "#     dacctl drives adopt --force --pool " + c.out.Pools[0].Name
	c.note("Adopting a drive ERASES it. Save data-acc's persistent buffers, and check these names in dacctl drives.\n"+
		"#   Then, for the cluster's one MGS:\n%s %s %s\n#   and for each server:\n%[1]s SERVER %[4]s",
		adopt, c.site.Host, mgs, strings.Join(drives, " "))
	if !c.yes(true, "DAC_HOST_ENABLED") {
		c.note("This server took no new buffers. To keep it so, give mgs_drive to another, and run: dacctl nodes drain %s", c.site.Host)
	}
}

func devicePath(name string) string { return path.Join("/dev", strings.TrimPrefix(name, "/dev/")) }

// convertPool keeps whole devices as the grain, since jobs may rely on the rounding.
func (c *converter) convertPool() {
	const mostGiB = 1 << 20
	grain := model.Size(c.number(1400, mostGiB, "DAC_BRICK_CAPACITY_GB", "DAC_DEVICE_CAPACITY_GB")) * model.GiB
	mdt := model.Size(c.number(20480, mostGiB<<10, "DAC_MDT_SIZE_MB")) * model.MiB
	if c.values["DAC_MDT_SIZE_GB"] != "" {
		mdt = model.Size(c.number(20, mostGiB, "DAC_MDT_SIZE_GB")) * model.GiB
	}
	p := pool{c.text("default", "DAC_POOL_NAME"), lustre.Name, grain.Exact(), mdt.Exact(), c.number(24, lustre.MostMDTs, "DAC_MAX_MDT_COUNT")}
	c.out.Pools = []pool{p}
	c.note("A grain is all usable, and so takes %s of a drive. Lower it if yours have less, or to let small buffers share drives.",
		placement.Cell(grain, lustre.Cost(mdt, p.MaxMDTs)).RoundUp(model.GiB).Exact())
}

func (c *converter) convertNetwork() {
	suffix, lnet, named := strings.Cut(c.text("", "DAC_LNET_SUFFIX"), "@")
	c.out.Network.LNet = "tcp"
	if named {
		c.out.Network.LNet = lnet
	}
	if suffix != "" {
		c.note(`On each server, under [network], name the interface that has the address of SERVER%s, as in rails = ["ib0"].`, suffix)
	}
}
