//go:build linux

package fusefs

import (
	"testing"

	"guardfs/journal/versions"
)

func TestAnOpenVersionIsTakenByItsOwnNumber(t *testing.T) {
	var open openVersions
	put := []*versions.Version{{}, {}, {}}
	for seq, version := range put {
		open.put(uint64(seq), version)
	}
	for _, seq := range []uint64{1, 0, 2} {
		if open.take(seq) != put[seq] {
			t.Errorf("asked for version %d, it gave another", seq)
		}
	}
}
