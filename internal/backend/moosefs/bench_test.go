package moosefs

import (
	"fmt"
	"slices"
	"testing"

	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

// BenchmarkCreate sets the time and memory of a wide volume beside those of a narrow one.
func BenchmarkCreate(b *testing.B) {
	for _, width := range []int{1, 24} {
		b.Run(fmt.Sprint(width, "x1400GiB"), func(b *testing.B) {
			c := bt.NewCluster(b, subject)
			c.SliceSize = 1400 * model.GiB
			for b.Loop() {
				v := c.Create(c.Plan(slices.Repeat([]*bt.Host{c.S1}, width)...))
				b.StopTimer()
				var resident int
				for _, p := range c.S1.Processes("") {
					stat, err := p.Stat()
					bt.Must(b, err)
					resident += stat.ResidentMemory()
				}
				_, free := bt.Room(b, c.C1.Mount(v, model.OwnAccess, "job"))
				b.ReportMetric(float64(resident>>20), "MiB-resident")
				b.ReportMetric(float64(free)/float64(v.Capacity), "free/capacity")
				c.C1.Unmount("job")
				c.Do(bt.Destroy, v)
				b.StartTimer()
			}
		})
	}
}
