package disk

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Flags for open.
const (
	// AsFolder opens a folder for *at calls. It must be readable.
	AsFolder = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	// KeepAtime has no counterpart here.
	KeepAtime = 0
)

// Open returns a descriptor of the entry itself, also of a symlink. The entry must
// be readable. A socket cannot be opened, and opening a device can have effects.
func (p Place) Open() (int, error) {
	stat, err := StatAt(p.Dir, p.Name)
	if err != nil {
		return -1, err
	}
	if kind := stat.Type(); kind == unix.S_IFSOCK || kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return -1, fmt.Errorf("a socket or a device cannot be recorded on macOS: %w", unix.ENOTSUP)
	}
	// With O_NOFOLLOW as well, a symlink would be refused. O_NONBLOCK is for a FIFO with no writer.
	return unix.Openat(p.Dir, p.Name, unix.O_RDONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

// FDPath is [PathOf] for use at once. If the file has no path, every call
// refuses the result with EINVAL, which nobody takes for a missing file.
func FDPath(fd int) string {
	path, err := PathOf(fd)
	if err != nil {
		return "/\x00"
	}
	return path
}

// PathOf returns the path that the file behind fd has now.
func PathOf(fd int) (string, error) {
	path, err := lastPath(fd)
	if err != nil {
		return "", err
	}
	// The kernel also remembers a name that the file has lost.
	if there, err := StatAt(unix.AT_FDCWD, path); err != nil || !isFile(fd, &there) {
		return "", unix.ESTALE
	}
	return path, nil
}

func lastPath(fd int) (string, error) {
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner // the address travels as an integer
	pinner.Pin(buffer)
	defer pinner.Unpin()
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}

func isFile(fd int, other *Stat) bool {
	stat, err := StatFD(fd)
	return err == nil && stat.Device == other.Device && stat.ID == other.ID
}

// Reopen opens the file behind fd, which [Place.Open] returned, with other access.
// A descriptor for reading shares its offset with fd, so only one can be in use.
func Reopen(fd, flags int) (int, error) {
	if flags&unix.O_DIRECTORY != 0 {
		return unix.Openat(fd, ".", flags|unix.O_CLOEXEC, 0)
	}
	// This way needs no path, and a version's can be longer than any that the system takes.
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		if _, err := unix.Seek(fd, 0, io.SeekStart); err != nil {
			return -1, err
		}
		return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	path, err := PathOf(fd)
	if err != nil {
		return -1, err
	}
	opened, err := unix.Open(path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if stat, err := StatFD(opened); err != nil || !isFile(fd, &stat) {
		unix.Close(opened)
		return -1, unix.ESTALE
	}
	return opened, nil
}

// OpenForWriting must assume that some process has the file open: there are no leases to tell by.
func OpenForWriting(int) bool { return true }

// Spelling returns a path below root in the case that it has on disk, where the file system takes any.
func Spelling(root int, path string) string {
	fd, err := OpenPath(root, path)
	if err != nil {
		return path
	}
	defer unix.Close(fd)
	if spelled, ok := strings.CutPrefix(FDPath(fd), FDPath(root)+"/"); ok && strings.EqualFold(spelled, path) {
		return spelled
	}
	return path
}

// Flags for [Rename].
const (
	NoReplace = unix.RENAME_EXCL
	Exchange  = unix.RENAME_SWAP
)

// rename reports a flag that the file system lacks as Linux does.
func rename(from, to Place, flags uint) error {
	err := unix.RenameatxNp(from.Dir, from.Name, to.Dir, to.Name, uint32(flags))
	if errors.Is(err, unix.ENOTSUP) {
		return unix.EINVAL
	}
	return err
}

// Link gives the file behind fd, which must have a name, one more.
func Link(fd int, at Place) error {
	path, err := PathOf(fd)
	if err != nil {
		return err
	}
	if err = unix.Linkat(unix.AT_FDCWD, path, at.Dir, at.Name, 0); errors.Is(err, unix.ENOTSUP) {
		return unix.EPERM // what Linux says of a file system without links
	}
	return err
}
