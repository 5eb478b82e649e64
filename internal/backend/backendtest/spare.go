package backendtest

import (
	"os"
	"slices"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/placement"
)

// Spare makes one, with a slice on each of the hosts given.
func (c *Cluster) Spare(servers ...*Host) protocol.Volume {
	c.t.Helper()
	v := c.Plan(servers...)
	v.Owner, v.Spare = model.User{Name: "root"}, true
	return c.Create(v)
}

// Given returns a spare as it is to be handed to Owner, with its devices stretched if the backend allows that.
func (c *Cluster) Given(v protocol.Volume, times model.Size) protocol.Volume {
	c.t.Helper()
	v.Owner, v.Spare, v.WasSpare = Owner, false, true
	if c.subject.Cost.MaxStretch == 0 {
		return v
	}
	v.Slices = slices.Clone(v.Slices)
	v.Capacity *= times
	for i := range v.Slices {
		s := &v.Slices[i]
		s.Length = times * placement.Cell(s.Size, c.subject.Cost)
		s.Size *= times
		Must(c.t, stretchDrive(string(s.Drive), s.Length))
	}
	return v
}

func spare(t *testing.T, c *Cluster) {
	v := c.Given(c.Spare(c.S1, c.S2), 3)
	c.Do(HandOver, v)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	c.checkReady(v, dir)
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("a spare holds %v: %v", entries, err)
	}
	permissions(t, c, dir)
	if c.subject.Guests {
		guests(t, dir, c.C1.Mount(v, model.GuestRead, "reader"), c.C1.Mount(v, model.GuestWrite, "writer"))
		c.C1.Unmount("reader")
		c.C1.Unmount("writer")
	}
	Write(t, dir+"/kept", Noise(1, model.MiB))

	c.Do(HandOver, v) // as if the first result had been lost
	c.Do(Serve, v)
	Expect(t, dir+"/kept", Noise(1, model.MiB))
	Expect(t, c.Other.Mount(v, model.OwnAccess, "job")+"/kept", Noise(1, model.MiB))
	c.C1.Unmount("job")
	c.Other.Unmount("job")
	c.Do(Destroy, v)
	c.CheckNothingIsLeft(v)
}
