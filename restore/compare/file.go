package compare

import (
	"context"
	"iter"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/restore/internal/locate"
	"guardfs/restore/patch"
)

// The sizes past which a file is not read: to be shown or counted, and to be put in a patch.
const (
	MaxShown   = patch.MaxText
	MaxPatched = 64 << 20
)

// A File is a pair that has been read.
type File struct {
	Pair
	// Missing says why the content cannot be had, and Exceeds is the limit that kept it from being read.
	Missing string
	Exceeds int64
	// Patch is set if git has a way to say what happened, and the content is at hand.
	Patch *patch.Patch

	old, new []byte
}

// InPatch reports whether a patch has anything to say of the file.
func (f File) InPatch() bool { return f.Patch != nil && !f.Patch.Empty() }

// Unchanged reports whether the sides have turned out to be the same.
func (f File) Unchanged() bool { return f.Patch != nil && f.Patch.Empty() && f.Old.Mode == f.New.Mode }

// Files reads and compares pairs. It has open lend it the journal only for a moment at a time, and
// never while it yields, because without a mount every hook waits meanwhile.
func Files[J locate.Journal](ctx context.Context, open func(use func(J) error) error, pairs []Pair, limit int64) iter.Seq2[File, error] {
	const pause = 25 * time.Millisecond // whoever waits for the journal looks more often than this
	return func(yield func(File, error) bool) {
		for closed := (time.Time{}); len(pairs) > 0; {
			time.Sleep(time.Until(closed.Add(pause)))
			var batch []File
			if err := open(func(j J) error { batch = readBatch(j, pairs, limit); return nil }); err != nil {
				yield(File{}, err)
				return
			}
			closed, pairs = time.Now(), pairs[len(batch):]
			for _, file := range batch {
				if err := ctx.Err(); !yield(file.compared(), err) || err != nil {
					return
				}
			}
		}
	}
}

// readBatch reads the first few pairs, and at least one.
func readBatch(j locate.Journal, pairs []Pair, limit int64) (batch []File) {
	const mostBytes, longest = 32 << 20, 250 * time.Millisecond
	memo, began, bytes := locate.NewMemo(j), time.Now(), 0
	for _, pair := range pairs {
		file := readPair(memo, pair, limit)
		batch = append(batch, file)
		if bytes += len(file.old) + len(file.new); bytes > mostBytes || time.Since(began) > longest {
			break
		}
	}
	return batch
}

func readPair(memo *locate.Memo, pair Pair, limit int64) File {
	file := File{Pair: pair, Missing: pair.Unknown}
	if file.Missing != "" || pair.SameBytes || gitMode(pair.Either()) == 0 {
		return file
	}
	var err error
	if max(pair.Old.Length(), pair.New.Length()) > limit {
		file.Exceeds = limit
	} else if file.old, err = pair.Old.content(memo); err != nil {
		file.Missing = "what it held before is not known: " + err.Error()
	} else if file.new, err = pair.New.content(memo); err != nil {
		file.Missing = "what it held afterwards is not known: " + err.Error()
	}
	return file
}

// gitMode returns 0 for what git does not track.
func gitMode(side *Side) uint32 {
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

// compared is apart from reading, since it needs no journal.
func (f File) compared() File {
	toFile := func(side *Side, content []byte) patch.File {
		if side == nil {
			return patch.File{}
		}
		return patch.File{Path: side.Path, Mode: gitMode(side), Content: content}
	}
	if f.Missing == "" && f.Exceeds == 0 && gitMode(f.Either()) != 0 {
		f.Patch = patch.New(toFile(f.Old, f.old), toFile(f.New, f.new))
	}
	return f
}
