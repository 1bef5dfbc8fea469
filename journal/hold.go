package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
	"guardfs/policy"
)

// With no mount, nothing sees a change as it happens. So what a command may destroy is copied before
// it runs, as changes of the kind OpHold, and settled afterwards: each hold becomes the change that
// the disk shows, or is dropped.

// The limits of one hold. An agent gives its hook only so long.
const (
	MaxHeldFiles = 50_000
	MaxHeldBytes = 2 << 30
	maxHoldTime  = 40 * time.Second
)

// A HoldRequest asks that targets be kept ahead of a call.
type HoldRequest struct {
	Call    rulings.Call
	Targets []policy.Target
	Moves   []Move
	Policy  *policy.Policy
	// Lingers means that the call may go on after it is reported to have ended.
	Lingers bool
	// Creates asks for a step even if no target exists yet, so that undo can remove them.
	Creates bool
	// Removes means that the call does nothing but delete, so that the disk shows whether it has run.
	Removes bool
}

// An openHold marks a step whose call may still be to come.
type openHold struct {
	Step    StepID    `cbor:"1,keyasint"`
	Call    string    `cbor:"2,keyasint"`
	Start   disk.Time `cbor:"3,keyasint"`
	Lingers bool      `cbor:"4,keyasint,omitempty"`
	// These two are the call's.
	Subagent string `cbor:"5,keyasint,omitempty"`
	Instant  bool   `cbor:"6,keyasint,omitempty"`

	Removes bool `cbor:"7,keyasint,omitempty"`
}

// MayHold reports whether a workspace that is not mounted may have holds to settle. It is cheaper than opening the store.
func MayHold(workspace string) bool {
	_, err := os.Lstat(filepath.Join(workspace, policy.StoreName, storeFolder, holdMarker))
	return err == nil
}

// MayHold reports whether any call may have open holds. Under a mount, few ever do, and a search for none is slow.
func (s *Store) MayHold() bool { return s.db.MayHold(schema.HoldTag) }

// Hold implements [Holder].
func (s *Store) Hold(ctx context.Context, request HoldRequest) (StepID, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxHoldTime, fmt.Errorf("copying took over %v", maxHoldTime))
	defer cancel()
	entries, err := s.Survey(ctx, survey.Request{Targets: request.Targets, Policy: request.Policy, Most: MaxHeldFiles})
	if err != nil {
		return 0, err
	}
	moves, entries := s.moveHolds(request.Moves, entries)
	survey.ChooseLinks(entries, request.Targets, s.space.Available()/2)
	var bytes int64
	anything := request.Creates || len(moves) > 0
	for _, entry := range entries {
		if anything = anything || entry.Stat != nil; entry.NeedsCopy() {
			bytes += entry.CopySize()
		}
	}
	if bytes > MaxHeldBytes {
		return 0, fmt.Errorf("it reaches over %d GiB of files", MaxHeldBytes>>30)
	}
	if !anything {
		return 0, nil
	}
	if err := s.space.Spend(bytes); err != nil {
		return 0, err
	}
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	step, err := s.StartCall(request.Call)
	if err != nil {
		return 0, err
	}
	open := openHold{
		Step: step, Call: request.Call.Key(), Start: disk.TimeOf(time.Now()), Lingers: request.Lingers,
		Subagent: request.Call.Subagent, Instant: request.Call.Instant, Removes: request.Removes,
	}
	if marker, err := unix.Openat(s.dir, holdMarker, unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == nil {
		unix.Close(marker) // without it, the holds are settled later
	}
	if err = s.write(schema.Put(holdKey(step), open)); err == nil {
		err = s.holdAll(ctx, step, entries)
	}
	for _, move := range moves {
		if move.Step = step; err == nil {
			err = s.perform(move, effect{act: func() error { return nil }})
		}
	}
	if err == nil {
		err = s.Sync()
	}
	if err != nil {
		_ = s.settleStep(step, abandoned) // what stays is settled at the next Open
		return 0, err
	}
	return step, nil
}

// holdAll copies first and publishes afterwards, so that many copies share one sync.
func (s *Store) holdAll(ctx context.Context, step StepID, entries []survey.Entry) error {
	const few = 16 // for which a sync each is cheaper than flushing the whole disk
	var holds []*Change
	staged := func(i int) string { return "held-" + strconv.Itoa(i) }
	defer func() {
		for i, hold := range holds {
			if hold.Content == Kept && hold.Seq == 0 {
				s.versions.Unstage(staged(i))
			}
		}
	}()
	trees := map[string]bool{}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		hold := &Change{Step: step, Op: OpHold, Held: true, Path: entry.Path, Cache: entry.Cache, Linked: entry.Linked}
		if entry.Unkept {
			if trees[entry.Cache] || entry.AttrsOnly {
				continue
			}
			hold.Path, hold.Code, trees[entry.Cache] = entry.Cache, policy.AllowRegenerable, true
		}
		if err := s.stage(hold, entry.NeedsCopy(), staged(len(holds)), len(entries) <= few); err != nil && !disk.Absent(err) {
			return &fs.PathError{Op: "cannot copy", Path: hold.Path, Err: err}
		}
		holds = append(holds, hold)
	}
	if len(entries) > few {
		if err := s.versions.SyncAll(); err != nil {
			return err
		}
	}
	for i, hold := range holds {
		e := effect{act: func() error { return nil }}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if hold.Content == Kept {
			e.keep = func() error { return s.versions.Publish(staged(i), hold.version()) }
		} else if hold.Linked && hold.Before != nil {
			hold.Content, e.keep = Kept, func() error { return s.linkVersion(hold) }
		}
		if err := s.perform(hold, e); err != nil {
			return errors.Unwrap(err)
		}
	}
	return nil
}

func (s *Store) stage(hold *Change, copied bool, name string, sync bool) error {
	return atPath(s.root, hold.Path, func(at disk.Place) (err error) {
		if hold.Parent, err = folderTime(at); err != nil {
			return err
		}
		return withEntry(at, func(fd int) error {
			if hold.Before, err = s.describe(fd, hold.Path); err != nil || !copied || !(Recorder{}).keeps(hold) {
				return err
			}
			readable := -1
			if hold.Before.IsRegular() {
				if readable, err = s.openToCopy(fd, hold.Path); err != nil {
					return err
				}
				defer unix.Close(readable)
			}
			return s.versions.Stage(name, readable, hold.Before, sync)
		})
	})
}
