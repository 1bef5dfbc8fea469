package journal

import "guardfs/internal/disk"

// A Revival is a free path, and the version that a recovery wants a copy of there.
type Revival struct {
	_    struct{} `cbor:",toarray"`
	Path string
	Step StepID
	Seq  uint64
}

// A Reviver is an [Editor] that has a cheaper way than [Journal.Fill] for many files.
type Reviver interface {
	// Expect announces files. Revive must not be called for them if it fails.
	Expect([]Revival) error
	// Revive makes an announced file, whole or not at all.
	Revive(at disk.Place) error
}

// Expect reads the records of files that are about to be revived, in one pass.
func (s *Store) Expect(files []Revival) error {
	entries := make([]indexEntry, len(files))
	for i, file := range files {
		entries[i] = indexEntry{step: file.Step, seq: file.Seq}
		s.expected.Store(file.Path, (*Change)(nil))
	}
	return s.readChanges(entries, func(i int, change *Change) { s.expected.Store(files[i].Path, change) })
}

// Expected returns, once, what fills the nameless file that is to have this path, or nil.
func (s *Store) Expected(path string) func(fd int) error {
	change, found := s.expected.LoadAndDelete(path)
	if !found {
		return nil
	}
	return func(fd int) error { return s.fill(fd, change.(*Change)) }
}
