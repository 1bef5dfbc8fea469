//go:build linux

package fusefs

import (
	"log"
	"math"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/runs"
	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/journal/versions"
)

// Read reads from the real file.
func (fs *FS) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	buffer = buffer[:min(len(buffer), int(in.Size))]
	if n := fs.pastOf(in.NodeId); n != nil {
		size, err := fs.past.ReadAt(n.hidden.past.moment, n.hidden.past.path, buffer, int64(in.Offset))
		return fuse.ReadResultData(buffer[:size]), status(err)
	}
	if version := fs.versionOf(in.NodeId); version != nil {
		return fs.readVersion(version, buffer, int64(in.Offset))
	}
	fs.markPaged(in.NodeId)
	size := 0
	err := fs.with(in.NodeId, read, func(fd int) error {
		// The kernel takes a short answer for the end of the file.
		for size < len(buffer) {
			count, err := unix.Pread(fd, buffer[size:], int64(in.Offset)+int64(size))
			if count <= 0 {
				return err
			}
			size += count
		}
		return nil
	})
	return fuse.ReadResultData(buffer[:size]), status(err)
}

func (fs *FS) markPaged(id uint64) {
	if n := fs.nodes.get(id); n != nil {
		n.paged.Store(true)
	}
}

// Write keeps the file, if this is the first write of a run, and writes.
func (fs *FS) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	if in.Fh&directHandle == 0 {
		fs.markPaged(in.NodeId)
	}
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		return fs.writeMapped(in, data)
	}
	return fs.begin(&in.InHeader).write(in, data, in.Flags&unix.O_APPEND != 0)
}

func (r request) write(in *fuse.WriteIn, data []byte, appends bool) (uint32, fuse.Status) {
	n := r.nodes.get(in.NodeId)
	if n == nil {
		return 0, fuse.Status(unix.ESTALE)
	}
	written, offset := 0, int64(in.Offset)
	result := r.modify(in.NodeId, write, func(fd int, stat *disk.Stat) edit {
		flags := syncFlags(in)
		if sure := n.size.agrees(stat.Size); appends && (offset == stat.Size || !sure) { // the file may have grown beneath the mount
			offset, flags = stat.Size, flags|unix.RWF_APPEND
		}
		mapped := in.WriteFlags&fuse.WRITE_CACHE != 0
		span := runs.Edit{From: offset, To: offset + int64(len(data)), Mapped: mapped}
		return edit{Edit: span, finishes: syncFlags(in) != 0, grows: growth(stat, offset, int64(len(data))), act: func() (err error) {
			written, err = unix.Pwritev2(fd, [][]byte{data}, offset, flags)
			if mapped && stat.Perm()&(unix.S_ISUID|unix.S_ISGID) != 0 {
				_ = unix.Fchmod(fd, stat.Perm()) // a write drops these bits, and a store to a map does not
			}
			return err
		}}
	})
	if result.Ok() {
		n.size.wroteUpTo(int64(in.Offset) + int64(written))
	}
	if offset != int64(in.Offset) {
		go r.server.InodeNotify(in.NodeId, 0, 0) // it waits for the pages that this write holds
	}
	return uint32(max(written, 0)), result
}

func growth(stat *disk.Stat, offset, length int64) int64 {
	if sparse := stat.Blocks*512 < stat.Size; sparse || offset+length > stat.Size {
		return length
	}
	return 0
}

// writeMapped takes pages that a process changed through a memory map.
func (fs *FS) writeMapped(in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	n := fs.nodes.get(in.NodeId)
	if n == nil {
		return 0, fuse.Status(unix.ESTALE)
	}
	const oneFlush = 100 * time.Millisecond
	var who *caller.Process
	known := false
	n.mu.Lock()
	if w := n.writing; w != nil && w.mapped {
		who, known = w.by, time.Since(w.Last) < oneFlush
	}
	n.mu.Unlock()
	path, _ := fs.nodes.pathOf(n)
	if !known || who.PID != 0 && !who.Alive() {
		who = fs.Callers.Mapper(path, who)
	}
	written, result := request{FS: fs, in: &in.InHeader, who: who}.write(in, data, false)
	// After any other write, the kernel discards the answer to a GETATTR that was under way. After this
	// one it would keep the old times for as long as it caches. Attributes alone, so it waits for nothing.
	fs.server.InodeNotify(n.id, -1, 0)
	if !result.Ok() {
		// The program may never learn of this, and the kernel's pages now differ from the file.
		log.Printf("a store to a memory map of %q was refused and is lost: %v", path, unix.Errno(result))
		go fs.server.InodeNotify(n.id, 0, 0)
	}
	return written, result
}

// Fallocate allocates, or punches or zeroes a range.
func (fs *FS) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	offset, length := int64(in.Offset), int64(in.Length)
	result := fs.begin(&in.InHeader).modify(in.NodeId, write, func(fd int, stat *disk.Stat) edit {
		e := edit{Edit: runs.Edit{From: offset, To: offset + length}, act: func() error { return unix.Fallocate(fd, in.Mode, offset, length) }}
		if in.Mode&^unix.FALLOC_FL_KEEP_SIZE == 0 {
			e.From, e.To = stat.Size, stat.Size
		}
		if in.Mode&unix.FALLOC_FL_PUNCH_HOLE == 0 {
			e.grows = growth(stat, offset, length)
		}
		return e
	})
	return fs.syncIfOpenedSo(in.Pid, in.NodeId, in.Fh, result)
}

// CopyFileRange copies in the daemon, so that the file system can share the blocks.
func (fs *FS) CopyFileRange(_ <-chan struct{}, in *fuse.CopyFileRangeIn) (uint32, fuse.Status) {
	if fs.pastOf(in.NodeId) != nil {
		return 0, fuse.EXDEV // the kernel then reads and writes
	}
	r := fs.begin(&in.InHeader)
	copied, result := 0, fuse.OK
	err := fs.withSource(in.NodeId, func(source *versions.Version) error {
		from, to := int64(in.OffIn), int64(in.OffOut)
		length := min(int64(min(in.Len, math.MaxInt32)), source.Size()-from)
		if length <= 0 {
			return nil
		}
		result = r.modify(in.NodeIdOut, write, func(dst int, stat *disk.Stat) edit {
			return edit{Edit: runs.Edit{From: to, To: to + length}, grows: growth(stat, to, length), act: func() (err error) {
				copied, err = source.CopyRange(dst, from, to, length)
				return err
			}}
		})
		result = fs.syncIfOpenedSo(in.Pid, in.NodeIdOut, in.FhOut, result)
		return nil
	})
	if err != nil {
		return 0, status(err)
	}
	return uint32(max(copied, 0)), result
}

// Lseek finds data and holes.
func (fs *FS) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	if n := fs.pastOf(in.NodeId); n != nil {
		offset, err := fs.past.Seek(n.hidden.past.moment, n.hidden.past.path, int64(in.Offset), in.Whence == unix.SEEK_HOLE)
		out.Offset = uint64(offset)
		return status(err)
	}
	if version := fs.versionOf(in.NodeId); version != nil {
		return status(fs.seekVersion(version, in, out))
	}
	return status(fs.with(in.NodeId, read, func(fd int) error {
		offset, err := unix.Seek(fd, int64(in.Offset), int(in.Whence))
		out.Offset = uint64(offset)
		return err
	}))
}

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
