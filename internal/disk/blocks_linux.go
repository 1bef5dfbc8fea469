package disk

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

// NextData returns offset, or if a hole is known to be there, its end. It moves the descriptor's position.
func NextData(fd int, offset int64) int64 {
	next, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		next, err = unix.Seek(fd, 0, unix.SEEK_END)
	}
	if err != nil {
		return offset
	}
	return max(next, offset)
}

// NextHole returns offset, or if data is there, its end. If that is not known, there is none. It moves the descriptor's position.
func NextHole(fd int, offset int64) int64 {
	next, err := unix.Seek(fd, offset, unix.SEEK_HOLE)
	if err != nil {
		return math.MaxInt64
	}
	return next
}

// Clone makes dst share the blocks of src, or fails.
func Clone(dst, src int) error { return unix.IoctlFileClone(dst, src) }

func punchHole(fd int, offset, length int64) error {
	return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
