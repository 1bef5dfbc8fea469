package service

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/layout"
	"guardfs/policy"
)

// expiryInterval is how often the retention limits are applied, besides when a mount or an agent's conversation starts.
const expiryInterval = time.Hour

// An Expirer is the store, or a [Client] of it.
type Expirer interface {
	Dir() *layout.Dir
	ResolveHolds() error
	Expire(context.Context, journal.ExpireRequest) (journal.Reclaimed, error)
}

// ExpireIfDue is the one trigger of the expiry that nobody asks for. Whoever has the store calls it: the daemon
// as time passes, and without one, a hook. What fails waits for the next time.
func ExpireIfDue(store Expirer, retention policy.Retention, starting bool) (journal.Reclaimed, error) {
	if !starting && !expiryIsDue(store.Dir().FD) {
		return journal.Reclaimed{}, nil
	}
	// It is made anew, since the last one may be root's. If the disk is too full for that, expiry stays due.
	_ = unix.Unlinkat(store.Dir().FD, layout.ExpiryStamp, 0)
	writeMarker(store.Dir().FD, layout.ExpiryStamp, unix.O_EXCL, "")
	if err := store.ResolveHolds(); err != nil && !errors.Is(err, unix.ENOSPC) { // a full disk is when expiry is needed most
		return journal.Reclaimed{}, err
	}
	return store.Expire(context.Background(), journal.ExpireBy(retention))
}

// expiryIsDue goes by an empty file, as old as the last try. Without a mount, no process lives to remember that.
func expiryIsDue(store int) bool {
	var stamp unix.Stat_t
	err := unix.Fstatat(store, layout.ExpiryStamp, &stamp, unix.AT_SYMLINK_NOFOLLOW)
	return err != nil || time.Since(time.Unix(stamp.Mtim.Unix())).Abs() >= expiryInterval // the clock may have been put back
}
