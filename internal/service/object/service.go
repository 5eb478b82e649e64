// Package object shows a job's striped tree as an S3 bucket too, through a gateway on each of its nodes.
package object

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
)

const (
	bucket = "buffer"
	region = "us-east-1"
	// credentialsName is that of the file beside the job's mount point.
	credentialsName = "credentials"
)

// Service is what access_mode=object asks for.
type Service struct{}

var _ interface {
	service.Exporter
	service.Attacher
	service.Tidier
} = Service{}

// Name implements service.Service.
func (Service) Name() string { return "object" }

// Uses implements service.Service.
func (Service) Uses(r model.Request) []model.ServiceUse {
	if !r.Job.Has(model.Object) {
		return nil
	}
	return []model.ServiceUse{{Line: r.Job.Line}}
}

// Environment implements service.Exporter.
func (Service) Environment(mountRoot, token string, _ model.Request) []string {
	return []string{
		"DW_JOB_BUCKET=" + bucket,
		"AWS_ENDPOINT_URL=http://" + GatewayAddress(token),
		"AWS_REGION=" + region,
		"AWS_DEFAULT_REGION=" + region,
		"AWS_SHARED_CREDENTIALS_FILE=" + model.Beside(mountRoot, token, credentialsName),
	}
}

// GatewayAddress is where each of a job's nodes serves its bucket. It is known before
// the nodes are: a loopback address of the job's own, and a port that only root can take.
func GatewayAddress(token string) string {
	const (
		port  = 742
		hosts = 1<<24 - 1<<17 // all but 127.0 and 127.255
	)
	number, err := strconv.ParseUint(token, 10, 64)
	if err != nil {
		number = uint64(crc32.ChecksumIEEE([]byte(token)))
	}
	n := 1<<16 + number%hosts
	return fmt.Sprintf("127.%d.%d.%d:%d", n>>16, n>>8&255, n&255, port)
}

// Tidy drops the gateway's parts of unfinished uploads.
func (Service) Tidy(top string) {
	_ = os.RemoveAll(filepath.Join(top, model.StripedDir, ".sgwtmp")) // what stays is copied
}
