package versions

import (
	"strconv"

	"guardfs/journal/internal/fault"
)

// PooledSize is the disk space from which the versions of a file that changes in place share their
// blocks. A test that sets it wants pools on every file system.
var PooledSize, AlwaysPool = threshold("GUARDFS_POOLED_SIZE", 4<<20)

// ReturnedSize is the disk space from which a deleted file is moved back and not copied. A copy
// is safer, since the version then outlasts whatever is done to the file without the mount.
var ReturnedSize, _ = threshold("GUARDFS_RETURNED_SIZE", 256<<20)

// threshold lets a test binary, and no other, treat small files as big.
func threshold(variable string, usual int64) (size int64, set bool) {
	if size, err := strconv.ParseInt(fault.Setting(variable), 10, 64); err == nil {
		return size, true
	}
	return usual, false
}
