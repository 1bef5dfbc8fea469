package journal

import (
	"errors"
	"testing"

	"guardfs/internal/disk"
)

func TestRecordThatGuardfsWouldNotWriteIsDamage(t *testing.T) {
	f := newFixture(t)
	entry, outcome := &disk.Entry{}, &Outcome{}
	for _, change := range []Change{
		{Op: OpDelete, Path: "../escaped", Before: entry},
		{Op: OpDelete, Path: "/etc/escaped", Before: entry},
		{Op: OpCreate, Path: ".guardfs/store/format"},
		{Op: OpRename, Path: "a", From: "b/../..", After: outcome},
		{Op: OpRename, Path: "a/b", From: "a", After: outcome},
		{Op: OpRename, Path: "a", From: "b"},
		{Op: OpDelete, Path: "a", Content: Kept},
	} {
		change.Step, change.Seq = 1, 1
		f.check(f.write(change.writes(KindCommand)...))
		if _, err := f.Changes(1, 2, 1); !errors.Is(err, ErrDamaged) {
			t.Errorf("%+v gave %v", change, err)
		}
	}
}
