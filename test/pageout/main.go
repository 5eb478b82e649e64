// Command pageout sends some memory to the swap, and checks what comes back.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const size = 16 << 20

func noise(into []byte) []byte {
	_, _ = rand.NewChaCha8([32]byte{}).Read(into) // it cannot fail
	return into
}

func main() {
	wait := flag.Bool("wait", false, "read a line before the pages are fetched")
	flag.Parse()
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		err = pageOut(noise(memory))
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the pages went to the swap")
	if *wait {
		_, _ = os.Stdin.Read(make([]byte, 1)) // its end will do too
	}
	if !bytes.Equal(memory, noise(make([]byte, size))) {
		log.Fatal("the pages came back changed")
	}
	fmt.Println("the pages came back intact")
}

func pageOut(memory []byte) error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	for range 100 {
		adviceErr := unix.Madvise(memory, unix.MADV_PAGEOUT)
		status, err := self.NewStatus()
		if err := errors.Join(adviceErr, err); err != nil || status.VmSwap >= size*9/10 {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.New("the pages stayed in memory")
}
