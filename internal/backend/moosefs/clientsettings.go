package moosefs

import (
	"fmt"

	"dataaccelerator/internal/api/protocol"
)

// clientSettings puts the client's port for the mfs* tools on the broadcast
// address, to which TCP cannot connect. That port believes any uid it is told.
func clientSettings(v protocol.Volume) string {
	retries := 60
	if v.Damaged {
		retries = 2 // or each lost file would keep the others waiting for minutes
	}
	return fmt.Sprintf(`mfsmaster=%s
mfsport=%d
mfspassword=%s
mfsproxy=255.255.255.255
mfserroronnospace
mfserroronlostchunk
mfsioretries=%d
mfstimeout=600
mfsxattrcacheto=1
mfsnice=0
mfsallowoomkiller
nosuid
nodev
`, v.Slices[0].Address, v.Port+clientPort, v.Key, retries)
}
