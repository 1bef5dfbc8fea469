package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

const errNoXattr = unix.ENODATA

// Readlink returns the target of the symlink behind fd.
func Readlink(fd int) (string, error) {
	var buffer [unix.PathMax]byte
	size, err := unix.Readlinkat(fd, "", buffer[:])
	if err != nil {
		return "", err
	}
	return string(buffer[:size]), nil
}

// Chmod sets the mode of the file behind fd.
func Chmod(fd int, mode uint32) error { return unix.Chmod(FDPath(fd), mode) }

func chown(fd, uid, gid int) error { return unix.Fchownat(fd, "", uid, gid, unix.AT_EMPTY_PATH) }

// SetTimes sets the access and modification times of the file behind fd.
func SetTimes(fd int, times []unix.Timespec) error {
	return unix.UtimesNanoAt(unix.AT_FDCWD, FDPath(fd), times, 0)
}

// XattrNames returns the names of a file's extended attributes, each ended by a zero byte.
func XattrNames(fd int) ([]byte, error) {
	return readSized(func(into []byte) (int, error) { return unix.Listxattr(FDPath(fd), into) })
}

func getXattr(fd int, name string) ([]byte, error) {
	return readSized(func(into []byte) (int, error) { return unix.Getxattr(FDPath(fd), name, into) })
}

func setXattr(fd int, name string, value []byte) error {
	return unix.Setxattr(FDPath(fd), name, value, 0)
}

func removeXattr(fd int, name string) error { return unix.Removexattr(FDPath(fd), name) }

func readSized(read func(into []byte) (int, error)) ([]byte, error) {
	const kernelLimit = 64 << 10
	buffer := make([]byte, 256)
	size, err := read(buffer)
	if errors.Is(err, unix.ERANGE) {
		buffer = make([]byte, kernelLimit)
		size, err = read(buffer)
	}
	return buffer[:max(size, 0)], err
}
