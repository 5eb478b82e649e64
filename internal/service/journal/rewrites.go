package journal

import (
	"errors"
	"io"
)

// freeRewrites is how often in a row a file is copied anew at once.
const freeRewrites = 3

var (
	errRewritten = errors.New("it was rewritten while it was read")
	errPostponed = errors.New("its next copy is not due")
)

// A backoff limits the copies of a file that keeps being rewritten, such as one with a count in its header.
// Each copy is kept, so one for every pass would fill central storage. The wait doubles with each instead.
type backoff struct {
	rewrites int
	// began is the pass in which the present copy began.
	began int
	// waiting means that the copy is known to be out of date.
	waiting bool
}

// postpones reports whether the next copy of a file must wait. It is for a file that no longer begins with its copy.
func (f *Follower) postpones(j *file, source io.ReaderAt) bool {
	since := f.passes - j.began
	if !j.waiting && since > 1 && !j.keepsItsMiddle(source) {
		j.rewrites = 0 // it was emptied, as a rotated log is
	}
	j.waiting = !j.last && j.rewrites >= freeRewrites && since < 2<<(j.rewrites-freeRewrites)
	if j.waiting {
		f.warn(j.path, "it keeps being rewritten, so it is copied less and less often, and once more at the end; use stage_out for such a file")
		return true
	}
	j.rewrites++
	j.began = f.passes
	return false
}

// keepsItsMiddle tells a file that was edited in place from one that was emptied and has grown again.
func (j *file) keepsItsMiddle(source io.ReaderAt) bool {
	central, err := openToRead(j.copy)
	if err != nil {
		return false
	}
	defer central.Close()
	middle := make([]byte, min(j.saved-j.saved/2, probeBytes))
	_, err = central.ReadAt(middle, j.saved/2)
	return err == nil && hasAt(source, middle, j.saved/2)
}
