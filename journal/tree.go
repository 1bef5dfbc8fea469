package journal

import (
	"context"

	"guardfs/internal/disk"
	"guardfs/journal/survey"
	"guardfs/policy"
)

// Trees returns the judge of regenerable folders. A daemon first calls it before it mounts.
func (s *Store) Trees() (_ *policy.Trees, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trees == nil {
		s.trees, s.treeFiles, err = survey.OpenTrees(s.root)
	}
	return s.trees, err
}

// Survey implements [Holder].
func (s *Store) Survey(ctx context.Context, request survey.Request) ([]survey.Entry, error) {
	trees, err := s.Trees()
	if err != nil {
		return nil, err
	}
	return survey.List(ctx, s.root, trees, s.Pinned, request)
}

// FindAlike implements [Reader].
func (s *Store) FindAlike(files []disk.Stat) ([]survey.Found, error) {
	return survey.FindAlike(s.root, s.Lend, files), nil
}
