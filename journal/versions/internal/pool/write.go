package pool

import (
	"bytes"
	"errors"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
)

const (
	// chunkBlocks are read and compared at once. Two chunks fit a processor's cache.
	chunkBlocks = 64
	// A pool that is this many times as long as the file takes no more, so none grows without bound.
	longestPool = 16
)

// Add stores the file behind src, and has it on disk when it returns. It shares the blocks that
// are the same in previous, which may be nil, or a version of any file at all. spend approves disk space.
// No [Census] may be in use until the index is where the next one will find it.
func (f Folder) Add(src int, entry *disk.Entry, previous *Index, spend func(bytes int64) error) (*Index, error) {
	w := f.extend(previous, entry.Size)
	if w == nil {
		err := spend(min(entry.Size, entry.Blocks*512))
		if err == nil {
			w, err = f.begin()
		}
		if err != nil {
			return nil, err
		}
	}
	defer unix.Close(w.fd)
	start := w.end
	w.index, w.spend = &Index{Pool: w.previous.Pool, Entry: *entry}, spend
	err := w.write(src)
	if err == nil {
		err = errors.Join(fault.At("sync pool"), seal(w.fd), unix.Fsync(w.fd))
	}
	if err == nil && start == 0 {
		err = f.sync()
	}
	if err != nil {
		// What cannot be taken back here goes with the next sweep.
		if w.previous != previous {
			_ = f.remove(w.index.Pool)
		} else if unix.Ftruncate(w.fd, start*blockSize) == nil {
			_ = seal(w.fd)
		}
		return nil, err
	}
	return w.index, nil
}

// A writer adds one version to a pool.
type writer struct {
	fd              int
	end             int64 // the pool's length in blocks
	previous, index *Index
	spend           func(int64) error
}

// extend returns a writer to the pool of previous, or nil if there is any doubt about that pool.
func (f Folder) extend(previous *Index, size int64) *writer {
	if previous == nil {
		return nil
	}
	fd, err := f.open(previous.Pool, unix.O_RDWR)
	if err != nil {
		return nil
	}
	// Two files can have the same identity, if they are on different file systems.
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
		// A pool with another link belongs to a copy of the store as well.
		stat, err := disk.StatFD(fd)
		if err == nil && stat.Mtime == sealTime && stat.Links == 1 && previous.fitsIn(stat.Size) && stat.Size/longestPool < size {
			return &writer{fd: fd, end: blocksIn(stat.Size), previous: previous}
		}
	}
	unix.Close(fd)
	return nil
}

// begin returns a writer to a new pool. Its number is random, so that none is ever used twice.
func (f Folder) begin() (*writer, error) {
	if err := unix.Mkdirat(int(f), folderName, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	empty := &Index{Pool: rand.Uint64()}
	fd, err := f.open(empty.Pool, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	return &writer{fd: fd, previous: empty}, err
}

func (w *writer) write(src int) error {
	if err := fault.At("fill pool"); err != nil {
		return err
	}
	size := w.index.Entry.Size
	now, old := make([]byte, chunkBlocks*blockSize), make([]byte, chunkBlocks*blockSize)
	for first := int64(0); ; first += chunkBlocks {
		if first = max(first, disk.NextData(src, first*blockSize)/blockSize); first*blockSize >= size {
			return nil
		}
		length := min(size-first*blockSize, int64(len(now)))
		if err := disk.ReadAt(src, now[:length], first*blockSize); err != nil {
			return err
		}
		clear(now[length:])
		if err := w.writeChunk(first, now[:blocksIn(length)*blockSize], old); err != nil {
			return err
		}
	}
}

var zeros [blockSize]byte

// writeChunk takes the blocks of the file from first on. It overwrites both buffers.
func (w *writer) writeChunk(first int64, now, old []byte) error {
	count := int64(len(now) / blockSize)
	var known [chunkBlocks]bool
	var where [chunkBlocks]int64
	for _, e := range w.previous.within(first, first+count) {
		skip := e.Block - first
		readable := disk.ReadAt(w.fd, old[skip*blockSize:][:e.Count*blockSize], e.At*blockSize) == nil
		for i := range e.Count {
			known[skip+i], where[skip+i] = readable, e.At+i
		}
	}
	fresh := now[:0]
	for i := range count {
		block := now[i*blockSize:][:blockSize]
		if bytes.Equal(block, zeros[:]) {
			continue
		}
		w.index.Sum = checksum(w.index.Sum, block)
		if !known[i] || !bytes.Equal(block, old[i*blockSize:][:blockSize]) {
			where[i] = w.end + int64(len(fresh)/blockSize)
			fresh = append(fresh, block...)
		}
		w.index.add(first+i, where[i])
	}
	if len(fresh) == 0 {
		return nil
	}
	if err := w.spend(int64(len(fresh))); err != nil {
		return err
	}
	at := w.end
	w.end += int64(len(fresh) / blockSize)
	return disk.WriteAt(w.fd, fresh, at*blockSize)
}
