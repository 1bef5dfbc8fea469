package git

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/index"
)

// IndexDigest hashes what an index says: paths, modes, object ids, stages, and the intent-to-add and
// skip-worktree flags. It leaves out cached stat data and extensions, so the refresh done by
// `git status` does not change it. It returns "" if the index cannot be parsed.
func IndexDigest(content []byte) string {
	entries, err := decodeIndex(content)
	if err != nil {
		return ""
	}
	hash := sha256.New()
	var record []byte
	for _, e := range entries {
		record = fmt.Appendf(record[:0], "%o %x %d %t %t %s\x00",
			uint32(e.Mode), e.Hash[:], e.Stage, e.IntentToAdd, e.SkipWorktree, e.Name)
		hash.Write(record)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// decodeIndex fails on a split or sparse index, whose entries are not the whole story, and on
// a SHA-256 one.
func decodeIndex(content []byte) ([]*index.Entry, error) {
	var decoded index.Index
	err := index.NewDecoder(bytes.NewReader(content)).Decode(&decoded)
	// With index.skipHash, which feature.manyFiles turns on, git writes zeros for the checksum.
	if errors.Is(err, index.ErrInvalidChecksum) && bytes.HasSuffix(content, plumbing.ZeroHash[:]) {
		err = nil
	}
	return decoded.Entries, err
}
