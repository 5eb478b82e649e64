package attach

import (
	"context"
	"errors"
	"fmt"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/node"
)

// Datasets are those that a node has mounted, for all of its jobs.
type Datasets = node.Mounts

func (n Node) attachDataset(ctx context.Context, t protocol.MountTask, a *protocol.Attachment) error {
	if n.Datasets == nil || a.Dataset == nil {
		return errors.New("this host's dacd cannot mount a data set; run it as root, as the controller's is")
	}
	err := n.Datasets.Attach(ctx, volumes{n}, t.Token, model.MountPoint(n.MountRoot, t.Token, ""), a.Volume, *a.Dataset)
	if err != nil {
		return fmt.Errorf("mount the data set at %s: %w", model.Location{Path: a.Dataset.Destination}, err)
	}
	return nil
}

// detachDatasets returns once the job's buffer can be unmounted. The sets' own volumes take as long, so they go meanwhile.
func (n Node) detachDatasets(ctx context.Context, token string) (released <-chan error) {
	done := make(chan error, 1)
	if n.Datasets == nil {
		done <- nil
		return done
	}
	hidden := n.Datasets.Hide(ctx, token, model.MountPoint(n.MountRoot, token, ""))
	go func() { done <- errors.Join(hidden, n.Datasets.Release(ctx, volumes{n}, token)) }()
	return done
}

// volumes implements node.Volumes.
type volumes struct{ Node }

func (v volumes) MountVolume(ctx context.Context, volume protocol.Volume, path string) error {
	return v.mount(ctx, &volume, path, volume.Owner)
}

func (v volumes) UnmountVolume(ctx context.Context, backendName, path string) error {
	if err := v.unmount(ctx, protocol.Volume{Backend: backendName}, path); !errors.Is(err, backend.ErrUnflushed) {
		return err
	}
	return nil
}
