package node_test

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/service/dataset/node"
)

func TestDoctorNamesAKernelWithoutEROFS(t *testing.T) {
	need.Root(t)
	if found := node.Examine(t.TempDir()); found != nil {
		t.Fatalf("this kernel gave %+v", found)
	}
	runtime.LockOSThread() // for good, so that the filter ends with the test
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FSOPEN, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENODEV)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
	if found := node.Examine(t.TempDir()); len(found) != 1 || !strings.Contains(found[0].Problem, "(it has no EROFS), so FUSE serves them") {
		t.Errorf("a kernel without EROFS gave %+v", found)
	}
}
