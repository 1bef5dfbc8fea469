//go:build linux

// Package device mounts a file system and carries the kernel's requests to it.
//
// go-fuse mounts, decodes and notifies, but its own loop is not used: that keeps
// several threads asleep on the device, so that each request has to wake one, on
// a core that has gone to sleep as well. That costs more than most requests do.
package device

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/mounts"
)

// The opcodes that the loop tells apart.
const (
	opFsync    = 20
	opInit     = 26
	opFsyncDir = 30
	opIoctl    = 39
)

// headerRoom is more than any request or reply has ahead of its data.
const headerRoom = 4096

// A Device is the daemon's end of a mount.
type Device struct {
	fd       int
	protocol *fuse.ProtocolServer
	crew     crew
}

// Mount mounts fs. Its requests wait for [Device.Serve].
func Mount(fs fuse.RawFileSystem, dir string, options *fuse.MountOptions) (*Device, error) {
	inherited := openDevices()
	server, err := fuse.NewServer(fs, dir, options)
	if err != nil {
		return nil, err
	}
	d := &Device{protocol: fuse.NewProtocolServer(fs, options)}
	if err := d.takeOver(server, inherited); err != nil {
		go server.Serve() // unmounting waits for it
		return nil, errors.Join(err, server.Unmount())
	}
	d.crew.prepare(options.MaxWrite + headerRoom)
	return d, nil
}

func (d *Device) takeOver(server *fuse.Server, inherited []int) error {
	opened := slices.DeleteFunc(openDevices(), func(fd int) bool { return slices.Contains(inherited, fd) })
	if len(opened) != 1 {
		return fmt.Errorf("/proc/self/fd shows %d new descriptors of /dev/fuse, and not one; is /proc mounted?", len(opened))
	}
	// The decoder learns the sizes of this kernel's requests from the INIT request that the server got.
	settings := server.KernelSettings()
	settings.Opcode = opInit
	in := unsafe.Slice((*byte)(unsafe.Pointer(settings)), unsafe.Sizeof(*settings))
	if _, status := d.protocol.HandleRequest([][]byte{in}, [][]byte{make([]byte, headerRoom)}); !status.Ok() {
		return unix.Errno(status)
	}
	var err error
	if d.fd, err = unix.FcntlInt(uintptr(opened[0]), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	return unix.SetNonblock(d.fd, true)
}

// openDevices lists this process's descriptors of /dev/fuse, since go-fuse does not tell which is its own.
func openDevices() (fds []int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); mounts.IsDevice(fd) {
			fds = append(fds, fd)
		}
	}
	return fds
}
