package backend

import (
	"crypto/sha256"
	"fmt"

	"dataaccelerator/internal/model"
)

// A UUID marks a file system as one part of one volume.
type UUID [16]byte

// NewUUID derives the UUID of a volume's file system with this index. The kind includes the version of its format.
func NewUUID(kind string, id model.ID, index int) UUID {
	sum := sha256.Sum256(fmt.Appendf(nil, "dac %s/%s/%d", kind, id, index))
	return UUID(sum[:16])
}

func (u UUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
