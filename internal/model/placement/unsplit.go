package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"dataaccelerator/internal/model"
)

// PlaceUnsplit finds count slices of one size, none of them split, spread over servers and then over drives.
func (p Pool) PlaceUnsplit(count int, size model.Size) ([]model.Slice, error) {
	need := int(size / p.Grain)
	drives := slices.SortedFunc(slices.Values(p.Drives), func(a, b model.Drive) int { return cmp.Compare(a.ID, b.ID) })
	taken := map[model.DriveID][]model.Slice{}
	maps.Copy(taken, p.Taken)
	p.Taken = taken
	p.Cost.SliceMemory = 0 // the kernel serves these slices, with no daemon
	gaps := map[model.DriveID][]gap{}
	onHost := map[string]int{}
	onDrive := map[model.DriveID]int{}
	for _, d := range drives {
		gaps[d.ID] = p.gaps(d)
	}
	var placed []model.Slice
	for range count {
		drives = slices.DeleteFunc(drives, func(d model.Drive) bool { return len(gaps[d.ID]) == 0 || gaps[d.ID][0].cells < need })
		if len(drives) == 0 {
			return nil, fmt.Errorf("%w: needs %d unbroken stretches of %s for swap or block devices, and %d are free", ErrNoRoom, count, size, len(placed))
		}
		d := slices.MinFunc(drives, func(a, b model.Drive) int {
			return cmp.Or(
				cmp.Compare(onHost[a.Host], onHost[b.Host]),
				cmp.Compare(onDrive[a.ID], onDrive[b.ID]),
				cmp.Compare(cells(gaps[b.ID]), cells(gaps[a.ID])),
			)
		})
		s := p.cut([]portion{{candidate{d, gaps[d.ID]}, need}}, Request{Growth: true})[0]
		placed = append(placed, s)
		taken[d.ID] = append(slices.Clip(taken[d.ID]), s)
		gaps[d.ID] = p.gaps(d)
		onHost[d.Host]++
		onDrive[d.ID]++
	}
	return placed, nil
}
