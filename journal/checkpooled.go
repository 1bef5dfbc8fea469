package journal

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/pool"
	"guardfs/journal/internal/quarantine"
)

// pooled checks a change against its index, which is present, and that against its pool.
func (a *audit) pooled(change *Change, rewrite func() error) error {
	index, _, err := a.readIndex(change.version())
	var sum uint32
	if errors.Is(err, pool.ErrDamaged) {
		a.noteDamagedIndex(change.version())
	} else if err == nil {
		sum, err = a.presentSum(index)
	}
	switch {
	case errors.Is(err, pool.ErrDamaged) || disk.Absent(err):
		if change.Content != Kept {
			return nil
		}
		return a.found(ProblemMissing, change.Step, change.Path, func() error {
			change.Content = Lost
			return rewrite()
		})
	case err != nil:
		return err
	}
	if a.report.Versions++; change.Content == Kept && sum == change.Pooled.Sum {
		return nil
	}
	// Whatever is there now is all that there is to bring back.
	return a.found(ProblemAltered, change.Step, change.Path, func() error {
		change.Content, change.Pooled.Sum = Kept, sum
		return rewrite()
	})
}

// presentSum takes the index at its word after a crash, which cannot have changed blocks that were synced.
func (a *audit) presentSum(index *pool.Index) (uint32, error) {
	fd, err := a.pools().Open(index.Pool)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if a.crashed {
		return index.Sum, nil
	}
	return pool.Reader{Index: index, FD: fd}.PresentSum(a.repair)
}

// noteDamagedIndex leaves it to the person: the blocks that it named may be a file's only copy.
func (a *audit) noteDamagedIndex(key quarantine.Key) {
	a.noteStrangers([]string{fmt.Sprintf("%d/%s", key.Step, key.Name())})
}

// adoptPooled makes a record for a version from its place and its index.
func (a *audit) adoptPooled(key quarantine.Key, kind Kind) error {
	a.mu.Lock()
	a.nextSeq = max(a.nextSeq, key.Seq+1)
	a.mu.Unlock()
	index, stat, err := a.readIndex(key)
	if errors.Is(err, pool.ErrDamaged) {
		a.noteDamagedIndex(key)
		return nil
	} else if err != nil {
		return err
	}
	change := &Change{
		Step: StepID(key.Step), Seq: key.Seq, Time: stat.Mtime, Op: OpOverwrite, Path: key.Path,
		Before: &index.Entry, Content: Kept, Pooled: pooledAs(index, stat.Size),
	}
	a.report.Versions++
	return a.write(append(change.writes(kind), change.asNewest())...)
}
