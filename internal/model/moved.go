package model

import (
	"fmt"
	"strconv"
)

// A Cache shows a central directory through the buffer.
type Cache struct {
	Dir      string
	Capacity Size
	ReadOnly bool
}

// GatewayAddress stays until its last caller has switched to the object service's.
func GatewayAddress(token string) string {
	number, _ := strconv.ParseUint(token, 10, 64) // that caller's tokens are numbers
	n := 1<<16 + number%(1<<24-1<<17)
	return fmt.Sprintf("127.%d.%d.%d:742", n>>16, n>>8&255, n&255)
}
