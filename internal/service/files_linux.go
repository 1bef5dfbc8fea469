package service

import (
	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/versions"
)

// mountFiles reaches versions and the tree as files of the mount, which does the keeping.
type mountFiles struct {
	journal.Plain
	client *Client
}

func (m mountFiles) open(change *journal.Change) (*versions.Version, error) {
	fd, err := unix.Openat(m.client.Root(), fusefs.VersionPath(change.Step, change.Seq), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, versions.OrDamaged(err)
	}
	return versions.OfFile(fd), nil
}

// MoveBack asks by a link, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func (m mountFiles) MoveBack(deleted *journal.Change, at disk.Place) error {
	return unix.Linkat(m.client.Root(), fusefs.VersionPath(deleted.Step, deleted.Seq), at.Dir, at.Name, 0)
}

var callExpect = declareStore("expect", func(s *journal.Store, targets []journal.RestoreTarget) (none, error) {
	return none{}, s.Expect(targets)
})

// PrepareCopies tells the daemon which files [fusefs.RequestCopy] will ask for.
func (m mountFiles) PrepareCopies(targets []journal.RestoreTarget) (journal.Copier, error) {
	return fusefs.RequestCopy, callExpect.tell(m.client, targets)
}
