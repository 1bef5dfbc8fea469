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

// IndexDigest hashes the entries of an index without their stat data.
func IndexDigest(content []byte) (string, error) {
	entries, err := decodeIndex(content)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	var record []byte
	for _, e := range entries {
		record = fmt.Appendf(record[:0], "%o %x %d %t %t %s\x00",
			uint32(e.Mode), e.Hash[:], e.Stage, e.IntentToAdd, e.SkipWorktree, e.Name)
		hash.Write(record)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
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
