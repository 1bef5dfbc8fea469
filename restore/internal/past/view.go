package past

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
)

// A View is the workspace at one moment. It stays so while the workspace goes on
// changing, and is safe for concurrent use. Its errors are errnos, or the journal's.
type View struct {
	store  *journal.Store
	moment Moment

	mu       sync.Mutex
	snapshot *snapshot // nil until it is needed
	// pooled is the pooled version that was last read, since opening one reads its whole index.
	pooled    *journal.Content
	pooledSeq uint64
	closed    bool
	// listings counts those under way. They hold on to a closed view, or each entry would take a snapshot of its own.
	listings int
}

// New reads nothing yet.
func New(store *journal.Store, moment Moment) *View { return &View{store: store, moment: moment} }

// Close frees all that the view holds. A call that comes later is still answered, but nothing is held for the next.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	v.release()
}

func (v *View) countListing(delta int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.listings += delta; v.closed && v.listings == 0 {
		v.release()
	}
}

func (v *View) release() {
	if v.snapshot != nil {
		v.snapshot.stop()
	}
	if v.pooled != nil {
		v.pooled.Close()
	}
	v.snapshot, v.pooled = nil, nil
}

// ask puts a question to a snapshot that is new enough for it.
func ask[Answer any](v *View, question func(finder) (Answer, error)) (answer Answer, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed && v.listings == 0 {
		defer v.release()
	}
	const attempts = 20
	for range attempts {
		fresh := v.snapshot == nil
		if fresh {
			if v.snapshot, err = takeSnapshot(v.store, v.moment); err != nil {
				return answer, err
			}
		}
		if answer, err = question(finder{v.snapshot, v.store, v.moment, fresh}); !errors.Is(err, errOutdated) {
			return answer, err
		}
		v.release()
	}
	return answer, unix.EBUSY
}

// Stat describes a path.
func (v *View) Stat(path string) (disk.Entry, error) {
	result, err := ask(v, func(f finder) (found, error) { return f.find(path) })
	return result.entry, err
}

// List returns the entries of a folder, each with its file type.
func (v *View) List(path string) (map[string]uint32, error) {
	v.countListing(1)
	defer v.countListing(-1)
	names, err := ask(v, func(f finder) ([]string, error) { return f.candidates(path) })
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	entries := map[string]uint32{}
	for _, name := range slices.Compact(names) {
		if entry, err := v.Stat(disk.Join(path, name)); err == nil {
			entries[name] = entry.Type()
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	return entries, nil
}

// ReadAt reads from a regular file, and falls short only at its end.
func (v *View) ReadAt(path string, buffer []byte, offset int64) (int, error) {
	return ask(v, func(f finder) (int, error) {
		file, err := f.find(path)
		size := min(int64(len(buffer)), file.entry.Size-offset)
		if err != nil || size <= 0 {
			return 0, err
		}
		err = v.fill(file, buffer[:size], offset)
		if version := file.source.Version; version != nil {
			if err != nil && f.outdated(version.Path, version.Before.ID) {
				err = errOutdated // it may have been moved back
			}
			return int(size), err
		}
		// The file in the workspace may have changed during the read.
		again, againErr := f.find(path)
		if againErr == nil && (again.source != file.source || f.outdated(file.source.Path, file.entry.ID)) {
			againErr = errOutdated
		}
		if againErr != nil {
			return 0, againErr
		}
		return int(size), err
	})
}

func (v *View) fill(file found, buffer []byte, offset int64) error {
	version := file.source.Version
	if v.pooled != nil && version != nil && version.Seq == v.pooledSeq {
		return v.pooled.Fill(buffer, offset)
	}
	content, err := file.source.Open(v.store)
	if err != nil {
		return err
	}
	if version == nil || version.Pooled == nil {
		defer content.Close()
		return content.Fill(buffer, offset)
	}
	if v.pooled != nil {
		v.pooled.Close()
	}
	v.pooled, v.pooledSeq = content, version.Seq
	return content.Fill(buffer, offset)
}
