package versions

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// CopyRange is copy_file_range from a range within the version. It too may copy less than it is asked to.
func (v *Version) CopyRange(dst int, from, to, length int64) (int, error) {
	if f, isFile := v.Content.(file); isFile {
		return unix.CopyFileRange(f.fd, &from, dst, &to, int(length), 0)
	}
	buffer := make([]byte, min(length, 1<<20))
	if err := v.ReadFull(buffer, from); err != nil {
		return 0, err
	}
	return len(buffer), disk.WriteAt(dst, buffer, to)
}
