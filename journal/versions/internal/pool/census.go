package pool

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
)

// A Census finds the blocks that no version needs.
type Census struct {
	folder Folder
	pools  map[uint64]disk.Stat
	needed map[uint64]blockSet
}

// A blockSet has a bit for each block of a pool.
type blockSet []uint64

func (s blockSet) has(block int64) bool { return s[block/64]>>(block%64)&1 != 0 }

// Census starts one in which no block is needed yet.
func (f Folder) Census() (*Census, error) {
	pools, err := f.list()
	return &Census{folder: f, pools: pools, needed: map[uint64]blockSet{}}, err
}

// Empty reports whether there is no pool.
func (c *Census) Empty() bool { return len(c.pools) == 0 }

// Count notes that a version is needed. It returns the size of its blocks that were not counted before.
func (c *Census) Count(x *Index) (bytes int64) {
	length := blocksIn(c.pools[x.Pool].Size)
	if c.needed[x.Pool] == nil {
		c.needed[x.Pool] = make(blockSet, length/64+1)
	}
	needed := c.needed[x.Pool]
	for _, e := range x.Extents {
		for block := e.At; block < min(e.At+e.Count, length); block++ {
			if !needed.has(block) {
				needed[block/64] |= 1 << (block % 64)
				bytes += blockSize
			}
		}
	}
	return bytes
}

// Sweep destroys every block that was not counted.
func (c *Census) Sweep() error {
	for pool, stat := range c.pools {
		err := fault.At("sweep")
		if needed := c.needed[pool]; err == nil && needed == nil {
			err = c.folder.remove(pool)
		} else if err == nil && stat.Links == 1 { // else a copy of the store may need the rest
			err = c.thin(pool, &stat, needed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Census) thin(pool uint64, stat *disk.Stat, needed blockSet) error {
	fd, err := c.folder.open(pool, unix.O_RDWR)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	erased := false
	for first, length := int64(0), blocksIn(stat.Size); first < length && err == nil; first++ {
		end := first
		for end < length && !needed.has(end) {
			end++
		}
		if end > first && disk.NextData(fd, first*blockSize) < end*blockSize {
			erased, err = true, disk.Erase(fd, first*blockSize, (end-first)*blockSize)
		}
		first = end
	}
	if !erased {
		return nil
	}
	if stat.Mtime == sealTime {
		err = errors.Join(err, seal(fd))
	}
	return errors.Join(err, unix.Fsync(fd))
}
