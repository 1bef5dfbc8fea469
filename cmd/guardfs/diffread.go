package main

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/patch"
)

// The sizes past which a file is not read: to be shown or counted, and to be put in a patch.
const (
	maxShown   = patch.MaxText
	maxPatched = 64 << 20
)

// A fileDiff is a pair with its content.
type fileDiff struct {
	restore.Pair
	old, new []byte
	// missing says why the content cannot be had, and exceeds is the limit that kept it from being read.
	missing string
	exceeds int64
	// patch is set by compare, if git has a way to say what happened and the content is at hand.
	patch *patch.Patch
}

// readBatch reads the first few pairs, and at least one. It has the journal only for a moment,
// because without a mount every hook waits meanwhile.
func (in *invocation) readBatch(pairs []restore.Pair, limit int64) (batch []fileDiff, err error) {
	const mostBytes, longest = 32 << 20, 250 * time.Millisecond
	err = in.withJournal(journal.Options{}, func(j journal.Journal) error {
		reader, began, bytes := restore.NewSideReader(j), time.Now(), 0
		for _, pair := range pairs {
			file := readPair(reader, pair, limit)
			batch = append(batch, file)
			if bytes += len(file.old) + len(file.new); bytes > mostBytes || time.Since(began) > longest {
				break
			}
		}
		return nil
	})
	return batch, err
}

func readPair(reader restore.SideReader, pair restore.Pair, limit int64) fileDiff {
	file := fileDiff{Pair: pair, missing: pair.Unknown}
	if file.missing != "" || pair.SameBytes || gitMode(pair.Either()) == 0 {
		return file
	}
	if max(sizeOfSide(pair.Old), sizeOfSide(pair.New)) > limit {
		file.exceeds = limit
		return file
	}
	var err error
	if pair.Old != nil {
		if file.old, err = reader.Read(pair.Old); err != nil {
			file.missing = "what it held before is not known: " + err.Error()
			return file
		}
	}
	if pair.New != nil {
		if file.new, err = reader.Read(pair.New); err != nil {
			file.missing = "what it held afterwards is not known: " + err.Error()
		}
	}
	return file
}

func sizeOfSide(side *restore.Side) int64 {
	if side == nil || side.Type() == unix.S_IFDIR {
		return 0
	}
	return side.Size
}

// gitMode returns 0 for what git does not track.
func gitMode(side *restore.Side) uint32 {
	switch {
	case side.Type() == unix.S_IFLNK:
		return patch.Symlink
	case side.Type() != unix.S_IFREG:
		return 0
	case side.Perm()&0o100 != 0:
		return patch.Executable
	}
	return patch.Regular
}

// compare is apart from reading, since it needs no journal.
func (f fileDiff) compare() fileDiff {
	toFile := func(side *restore.Side, content []byte) patch.File {
		if side == nil {
			return patch.File{}
		}
		return patch.File{Path: side.Path, Mode: gitMode(side), Content: content}
	}
	if f.missing == "" && f.exceeds == 0 && gitMode(f.Either()) != 0 {
		f.patch = patch.New(toFile(f.Old, f.old), toFile(f.New, f.new))
	}
	return f
}

func (f fileDiff) inPatch() bool { return f.patch != nil && !f.patch.Empty() }

func (f fileDiff) unchanged() bool {
	return f.patch != nil && f.patch.Empty() && f.Old.Mode == f.New.Mode
}

func effectOfPair(pair restore.Pair) journal.Effect {
	switch {
	case pair.Old == nil:
		return journal.Created
	case pair.New == nil:
		return journal.Deleted
	case pair.Renamed():
		return journal.Moved
	case pair.Unknown != "" && pair.New.Type() == unix.S_IFDIR:
		return journal.Discarded
	case pair.SameBytes:
		return journal.Altered
	case pair.Appended:
		return journal.Appended
	}
	return journal.Overwritten
}

// notes say what the file's patch does not.
func (f fileDiff) notes() (notes []string) {
	effect, side := effectOfPair(f.Pair), f.Either()
	switch {
	case f.Unknown != "":
		return []string{f.Unknown}
	case f.missing != "":
		notes = append(notes, fmt.Sprintf("%s, but %s", effect, f.missing))
	case f.exceeds != 0:
		notes = append(notes, fmt.Sprintf("%s (%s), and left out for being over %s", effect, f.sizes(), text.Size(f.exceeds)))
	case f.patch == nil && effect != journal.Altered:
		what := render.TypeNames[side.Type()]
		if side.Type() == unix.S_IFDIR && effect != journal.Overwritten {
			what = "empty folder"
		}
		notes = append(notes, fmt.Sprintf("%s %s, which a patch cannot say", what, effect))
	}
	if f.Old != nil && f.New != nil && f.Old.Perm() != f.New.Perm() {
		const executable = 0o111
		if changed := f.Old.Perm() ^ f.New.Perm(); f.patch == nil || changed&^executable != 0 || changed&0o100 == 0 {
			notes = append(notes, fmt.Sprintf("mode %04o became %04o, which a patch cannot say", f.Old.Perm(), f.New.Perm()))
		}
	}
	if f.Mixed {
		notes = append(notes, "something else changed it in between, and that is part of this diff")
	}
	return notes
}

func (f fileDiff) sizes() string {
	if f.Old == nil || f.New == nil {
		return text.Size(f.Either().Size)
	}
	return text.Size(f.Old.Size) + " -> " + text.Size(f.New.Size)
}
