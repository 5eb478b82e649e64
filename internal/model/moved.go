package model

// A Cache shows a central directory through the buffer.
type Cache struct {
	Dir      string
	Capacity Size
	ReadOnly bool
}
