//go:build linux

package fusefs

import (
	"errors"
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/versions"
)

// The nodes of .guardfs/versions have no descriptors. Each request reads from the store, and so is checked.

// openVersions are the last few that were read and are slow to open, newest last. One that is in use is not among them.
type openVersions struct {
	mu   sync.Mutex
	idle []openVersion
}

type openVersion struct {
	*versions.Version
	seq uint64
}

func (o *openVersions) take(seq uint64) (version *versions.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.idle, func(open openVersion) bool { return open.seq == seq }); i >= 0 {
		version = o.idle[i].Version
		o.idle = slices.Delete(o.idle, i, i+1)
	}
	return version
}

func (o *openVersions) put(seq uint64, version *versions.Version) {
	const most = 4 // as many as a recovery reads at once
	o.mu.Lock()
	defer o.mu.Unlock()
	o.idle = append(o.idle, openVersion{version, seq})
	o.closeAllBut(most)
}

func (o *openVersions) clear() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closeAllBut(0)
}

func (o *openVersions) closeAllBut(count int) {
	for len(o.idle) > count {
		o.idle[0].Close()
		o.idle = slices.Delete(o.idle, 0, 1)
	}
}

// versionOf returns what a node stands for, if that is a version.
func (fs *FS) versionOf(id uint64) *hiddenEntry {
	if n := fs.nodes.get(id); n != nil && n.hidden != nil && n.hidden.step != 0 {
		return n.hidden
	}
	return nil
}

// withVersion fails with [versions.DamagedErrno] on damage.
func (fs *FS) withVersion(e *hiddenEntry, use func(*versions.Version) error) (err error) {
	version := fs.versions.take(e.seq)
	if version == nil {
		version, err = fs.Store.OpenVersion(&journal.Change{Step: e.step, Seq: e.seq})
	}
	if err == nil {
		if err = use(version); err == nil && version.SlowToOpen() {
			fs.versions.put(e.seq, version)
		} else {
			version.Close()
		}
	}
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return unix.ENOENT
	case errors.Is(err, versions.ErrDamaged):
		return versions.DamagedErrno
	}
	return err
}

func (fs *FS) readVersion(e *hiddenEntry, buffer []byte, offset int64) (fuse.ReadResult, fuse.Status) {
	err := fs.withVersion(e, func(version *versions.Version) error {
		buffer = buffer[:max(min(int64(len(buffer)), version.Size()-offset), 0)]
		if len(buffer) == 0 {
			return nil
		}
		return version.ReadFull(buffer, offset)
	})
	if err != nil {
		return nil, status(err)
	}
	return fuse.ReadResultData(buffer), fuse.OK
}

func (fs *FS) seekVersion(e *hiddenEntry, in *fuse.LseekIn, out *fuse.LseekOut) error {
	return fs.withVersion(e, func(version *versions.Version) error {
		offset, size := int64(in.Offset), version.Size()
		if offset >= 0 && offset < size && in.Whence == unix.SEEK_HOLE {
			out.Offset = uint64(min(version.NextHole(offset), size))
			return nil
		}
		if offset < 0 || offset >= size || version.NextData(offset) >= size {
			return unix.ENXIO
		}
		out.Offset = uint64(version.NextData(offset))
		return nil
	})
}

// withSource gives use the bytes of a real file or of a version.
func (fs *FS) withSource(id uint64, use func(*versions.Version) error) error {
	if e := fs.versionOf(id); e != nil {
		return fs.withVersion(e, use)
	}
	return fs.with(id, read, func(fd int) error { return use(versions.OfFile(fd)) })
}
