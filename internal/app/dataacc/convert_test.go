package dataacc

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/model"
)

var site = Site{Host: "s1", CentralRoots: []string{"/home"}}

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/dacd.conf")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func load(t *testing.T, environment string) (config.Config, string) {
	t.Helper()
	text, err := Convert([]byte(environment), site)
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Parse("dacd.toml", []byte(text))
	if err != nil || c.CheckController() != nil || !c.Controller.RsyncSlashes || c.Controller.MountRoot != "/mnt/dac" {
		t.Fatalf("%v, from:\n%s", err, text)
	}
	return c, text
}

func TestEveryVariableIsConvertedOrExplained(t *testing.T) {
	c, text := load(t, sample(t))
	p := c.Pools[0]
	if diff := cmp.Diff([]any{
		config.Etcd{
			Endpoints: []string{"https://etcd1:2379", "https://etcd2:2379"},
			CA:        "/etc/data-acc/pki/ca.pem", Cert: "/etc/data-acc/pki/s1.pem", Key: "/etc/data-acc/pki/s1-key.pem",
		},
		[]string{"/dev/nvme0n1", "/dev/nvme1n1", "/dev/nvme2n1", "/dev/sdc"}, "s1:/dev/sdc", "o2ib1",
		"flash", "lustre", 2900 * model.GiB, 30 * model.GiB, 12,
	}, []any{
		c.Etcd, c.Storage.Drives, c.Controller.ManagerDrives["lustre"], c.Network.LNet, p.Name, p.Backend, p.Grain, p.Cost.Meta, p.Cost.MaxMetas,
	}); diff != "" {
		t.Error(diff)
	}
	for _, want := range []string{
		"nodes drain s1", "SERVER-opa", "SERVER /dev/nvme0n1 /dev/nvme1n1 /dev/nvme2n1\n", "DAC_HOST_GROUP is left out", "DAC_ANSIBLE_DIR is left out",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
	if _, windows := load(t, "\uFEFF"+strings.ReplaceAll(sample(t), "\n", " \r\n\t")); windows != text {
		t.Errorf("with a BOM, CRLF and blanks:\n%s", windows)
	}
}

func TestDefaultsAreThoseOfDataAcc(t *testing.T) {
	c, text := load(t, "ETCD_ENDPOINTS=127.0.0.1:2379\nETCDCTL_CA_FILE=/ca.pem")
	p := c.Pools[0]
	if diff := cmp.Diff(
		[]any{0, 13, "/dev/nvme11n1", "s1:/dev/sdb", "tcp", "default", 1400 * model.GiB, 20 * model.GiB, 24},
		[]any{len(c.Etcd.Endpoints), len(c.Storage.Drives), c.Storage.Drives[11], c.Controller.ManagerDrives["lustre"], c.Network.LNet, p.Name, p.Grain, p.Cost.Meta, p.Cost.MaxMetas},
	); diff != "" || !strings.Contains(text, "embeds its own etcd") {
		t.Error(diff, text)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "sets none",
		"PATH=/bin":                         "sets none",
		"\nDAC_POOL_NAME":                   "line 2",
		"DEVICE_COUNT=twelve":               `DEVICE_COUNT="twelve" will not do`,
		"DEVICE_COUNT=1\rDAC_POOL_NAME=a":   "carriage return",
		"DEVICE_TYPE=sd%s":                  "one %d",
		"ETCDCTL_CERT_FILE=/pki/$HOSTNAME":  "write the value in full",
		`DAC_MGS_HOST="a\nname = 'b'"`:      "not plain text",
		"DAC_HOST_ENABLED=maybe":            "true or false",
		"DAC_MDT_SIZE_MB=100":               "mdt_size: ",
		"DAC_LNET_SUFFIX=@gni":              "lnet: ",
		"D\x00A\x00C\x00":                   "UTF-8",
		strings.Repeat("#", MaxFileBytes+1): "above the limit",
	} {
		if _, err := Convert([]byte(text), site); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gave %v, want %s", text, err, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, environment string) {
		if _, err := Convert([]byte(environment), site); err == nil {
			load(t, environment)
		}
	})
}
