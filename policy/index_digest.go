package policy

import "guardfs/internal/git"

// IndexDigest hashes what a git index says: paths, modes, object ids, stages, and the intent-to-add
// and skip-worktree flags. It leaves out cached stat data and extensions, so the refresh done by
// `git status` does not change it. ok is false if the index cannot be parsed.
func IndexDigest(index []byte) (digest string, ok bool) {
	digest, err := git.IndexDigest(index)
	return digest, err == nil
}
