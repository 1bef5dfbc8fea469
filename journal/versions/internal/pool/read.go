package pool

import (
	"io"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A Reader reads one version from its open pool.
type Reader struct {
	*Index
	FD int
}

// ReadAt fills buffer, which must end within the file. It cannot tell damaged blocks.
func (r Reader) ReadAt(buffer []byte, offset int64) error {
	end := offset + int64(len(buffer))
	if end > r.Entry.Size {
		return io.ErrUnexpectedEOF
	}
	clear(buffer)
	for _, e := range r.within(offset/blockSize, blocksIn(end)) {
		from, to := max(e.Block*blockSize, offset), min((e.Block+e.Count)*blockSize, end)
		if err := disk.ReadAt(r.FD, buffer[from-offset:to-offset], from+(e.At-e.Block)*blockSize); err != nil {
			return err
		}
	}
	return nil
}

// CopyTo fills the empty file dst with the version's first size bytes, and fails unless all of it has its sum.
func (r Reader) CopyTo(dst int, size int64) error {
	if size > r.Entry.Size {
		return io.ErrUnexpectedEOF
	}
	sum, err := r.scan(func(data []byte, offset int64) error {
		return disk.WriteAt(dst, data[:min(max(size-offset, 0), int64(len(data)))], offset)
	})
	if err != nil {
		return err
	}
	if sum != r.Sum {
		return ErrDamaged
	}
	return unix.Ftruncate(dst, size)
}

// PresentSum returns the sum that the version has now. Unless it is thorough, it reads the blocks only if the pool has lost its seal.
func (r Reader) PresentSum(thorough bool) (uint32, error) {
	stat, err := disk.StatFD(r.FD)
	switch {
	case err != nil:
		return 0, err
	case !r.fitsIn(stat.Size):
		return 0, ErrDamaged
	case stat.Mtime == sealTime && !thorough:
		return r.Sum, nil
	}
	return r.scan(func([]byte, int64) error { return nil })
}

// scan visits the stored blocks in long runs, however they are scattered in the pool.
func (r Reader) scan(visit func(data []byte, offset int64) error) (sum uint32, err error) {
	run, first := make([]byte, 0, 1<<20), int64(0)
	flush := func() error {
		data := run
		sum, run = checksum(sum, data), run[:0]
		return visit(data, first*blockSize)
	}
	for _, e := range r.Extents {
		for e.Count > 0 {
			if len(run) == cap(run) || first+int64(len(run)/blockSize) != e.Block {
				if err := flush(); err != nil {
					return 0, err
				}
				first = e.Block
			}
			count := min(e.Count, int64((cap(run)-len(run))/blockSize))
			part := run[len(run):][:count*blockSize]
			if err := disk.ReadAt(r.FD, part, e.At*blockSize); err != nil {
				return 0, err
			}
			run = run[:len(run)+len(part)]
			e.Block, e.At, e.Count = e.Block+count, e.At+count, e.Count-count
		}
	}
	err = flush()
	return sum, err
}
