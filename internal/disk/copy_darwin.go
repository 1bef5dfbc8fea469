package disk

import (
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// Copy fills the empty file dst with the first size bytes of src, and leaves holes for
// long runs of zeros. It reads every byte rather than rely on SEEK_DATA, whose
// mistakes over a compressed or mapped file would go unnoticed.
func Copy(dst, src int, size int64) error {
	buffer := make([]byte, min(size, 256<<10))
	for offset := int64(0); offset < size; {
		count, err := unix.Pread(src, buffer[:min(size-offset, int64(len(buffer)))], offset)
		if err != nil {
			return err
		}
		if count == 0 {
			return io.ErrUnexpectedEOF
		}
		if slices.ContainsFunc(buffer[:count], func(b byte) bool { return b != 0 }) {
			if count, err = unix.Pwrite(dst, buffer[:count], offset); err != nil {
				return err
			}
		}
		offset += int64(count)
	}
	if err := unix.Ftruncate(dst, size); err != nil {
		return err
	}
	// No call waits for a whole file system. This one only hands the data
	// to the drive, so that one flush of its cache can do for many copies.
	return unix.Fsync(dst)
}

// Allocate always fails with ENOTSUP. F_PREALLOCATE cannot fill a hole, and APFS
// takes new blocks for a write in any case.
func Allocate(int, int64, int64, bool) error { return unix.ENOTSUP }

// NamelessCopy fails: a file that has no name cannot be given one here.
func NamelessCopy(int, int, *Entry) (int, error) { return -1, unix.ENOTSUP }
