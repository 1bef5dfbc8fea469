package service

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/control"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/survey"
)

// ErrNotMounted means that no guardfs mount covers the workspace.
var ErrNotMounted = errors.New("the workspace is not mounted")

// ErrStale means that a mount is still there although its daemon has died.
var ErrStale = errors.New("the mount's daemon has died")

// A Client talks to a workspace's daemon. It is a [journal.Journal]. While it
// is open, the workspace cannot be unmounted.
type Client struct {
	// Status is the mount's state when the client connected.
	Status Status

	workspace string
	conn      control.Conn
	locked    bool
}

// Close disconnects.
func (c *Client) Close() error {
	if c.locked {
		_, _ = callUnlock.Call(c.conn, none{}) // the lock ends with this process in any case
	}
	return unix.Close(c.conn.FD)
}

func discard(_ none, err error) error { return err }

// Root implements [journal.Journal]: it is the mount's root.
func (c *Client) Root() int { return c.conn.FD }

// Steps implements [journal.Journal].
func (c *Client) Steps(before journal.StepID, limit int) ([]journal.Step, error) {
	return callSteps.Call(c.conn, pageRequest{Before: uint64(before), Limit: limit})
}

// Changes implements [journal.Journal].
func (c *Client) Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error) {
	return callChanges.Call(c.conn, pageRequest{Step: step, Before: before, Limit: limit})
}

// History implements [journal.Journal].
func (c *Client) History(query journal.HistoryQuery) ([]journal.Change, error) {
	// A daemon that cannot search would pass over these fields, and answer with everything.
	if query.Pattern != "" || query.Deleted {
		return callSearch.Call(c.conn, query)
	}
	return callHistory.Call(c.conn, query)
}

// Similar implements [journal.Journal].
func (c *Client) Similar(path string) ([]string, error) { return callSimilar.Call(c.conn, path) }

// Kept implements [journal.Reader].
func (c *Client) Kept(query journal.KeptQuery) ([]string, error) { return callKept.Call(c.conn, query) }

// FindAlike implements [journal.Journal].
func (c *Client) FindAlike(files []disk.Stat) ([]survey.Found, error) {
	return callFindAlike.Call(c.conn, files)
}

// Readable implements [journal.Journal].
func (c *Client) Readable(versions []journal.Wanted) ([]bool, error) {
	return callReadable.Call(c.conn, versions)
}

// Session implements [journal.Journal].
func (c *Client) Session(id string) (journal.Session, error) { return callSession.Call(c.conn, id) }

// Summarize implements [journal.Journal].
func (c *Client) Summarize(step journal.StepID, revision uint64, summary journal.Summary) error {
	return discard(callSummarize.Call(c.conn, summarizeRequest{step, revision, summary}))
}

// Usage implements [journal.Journal].
func (c *Client) Usage() (journal.Usage, error) { return callUsage.Call(c.conn, none{}) }

// Checkpoints implements [journal.Journal].
func (c *Client) Checkpoints() ([]journal.Checkpoint, error) {
	return callCheckpoints.Call(c.conn, none{})
}

// SetCheckpoint implements [journal.Journal].
func (c *Client) SetCheckpoint(name string) (journal.Checkpoint, error) {
	return callSetCheckpoint.Call(c.conn, name)
}

// DeleteCheckpoint implements [journal.Journal].
func (c *Client) DeleteCheckpoint(name string) error {
	return discard(callDeleteCheckpoint.Call(c.conn, name))
}

// LockRecovery implements [journal.Journal].
func (c *Client) LockRecovery() (err error) {
	for began := time.Now(); ; {
		if c.locked, err = callTryLock.Call(c.conn, none{}); c.locked || err != nil {
			return err
		}
		if time.Since(began) > stoppedPatience {
			if status, _ := callStatus.Call(c.conn, none{}); status.StoppedRecovery != 0 {
				return &StoppedError{status.StoppedRecovery}
			}
			began = time.Now()
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Begin implements [journal.Journal].
func (c *Client) Begin(intent journal.Intent) (journal.StepID, journal.Editor, error) {
	step, err := callBegin.Call(c.conn, intent)
	return step, mountEditor{conn: c.conn}, err
}

// A mountEditor leaves the keeping to the mount.
type mountEditor struct {
	journal.Plain
	conn control.Conn
}

// Finish implements [journal.Journal].
func (c *Client) Finish(step journal.StepID, takenBack []journal.StepID) error {
	return discard(callFinish.Call(c.conn, finishRequest{step, takenBack}))
}

// Remove implements [journal.Holder]. The mount labels the step by itself.
func (c *Client) Remove(ctx context.Context, _ string, entries []survey.Entry) (journal.StepID, error) {
	return journal.RemoveThrough(ctx, c, entries)
}

// Expire implements [journal.Journal].
func (c *Client) Expire(_ context.Context, request journal.ExpireRequest) (journal.Reclaimed, error) {
	return callExpire.Call(c.conn, request)
}

// Purge implements [journal.Journal].
func (c *Client) Purge(_ context.Context, request journal.PurgeRequest) (journal.Reclaimed, error) {
	return callPurge.Call(c.conn, request)
}

// Check implements [journal.Journal].
func (c *Client) Check(_ context.Context, repair bool) (journal.CheckReport, error) {
	return callCheck.Call(c.conn, repair)
}

// Progress is [journal.Store.Progress]. It may be called while another call waits.
func (c *Client) Progress() (journal.Progress, error) { return callProgress.Call(c.conn, none{}) }
