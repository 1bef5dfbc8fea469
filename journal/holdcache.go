package journal

import (
	"guardfs/internal/disk"
	"guardfs/policy"
)

// linkVersion copies where no link can be made.
func (s *Store) linkVersion(hold *Change) error {
	return atPath(s.root, hold.Path, func(at disk.Place) error {
		if s.versions.Link(hold.version(), at) == nil {
			return nil
		}
		hold.Linked = false
		return withEntry(at, func(fd int) error { return s.copyVersion(hold, fd) })
	})
}

// settleLink deals with a linked hold whose file has changed. One that was written to and is still in place has
// taken its version with it. One that has gone is described as it was deleted, in case it was written to before that.
func (s *Store) settleLink(hold *Change, inPlace bool) error {
	if inPlace {
		return s.giveUpVersion(hold, policy.AllowRegenerable)
	}
	if version, err := s.describeVersion(hold.version()); err == nil {
		hold.Before.Size, hold.Before.Mtime = version.Size, version.Mtime
	}
	return nil
}
