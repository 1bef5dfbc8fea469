//go:build linux

package fusefs

import "sync/atomic"

// A write to a file that is open for appending comes with the offset that the kernel chose. If that is not
// the file's end, either the file was resized beneath the mount, or the caller has set RWF_NOAPPEND, as
// musl's pwrite does. The request does not say which, so we follow the size that the kernel has.

// A kernelSize is that size plus one. It is zero until the kernel is told of the file.
type kernelSize struct{ atomic.Int64 }

const unknownSize = -1

// agrees takes in the file's real size, and reports whether the kernel surely has the same.
func (k *kernelSize) agrees(size int64) bool {
	if k.CompareAndSwap(0, size+1) || k.Load() == size+1 {
		return true
	}
	k.doubt()
	return false
}

// doubt holds until the file is next truncated.
func (k *kernelSize) doubt() { k.Store(unknownSize) }

func (k *kernelSize) truncated(size int64) { k.Store(size + 1) }

func (k *kernelSize) wroteUpTo(end int64) {
	if known := k.Load(); known > 0 && known <= end {
		k.CompareAndSwap(known, end+1)
	}
}
