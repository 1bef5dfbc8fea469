package patch

import (
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// contextLines is how many unchanged lines surround a change.
const contextLines = 3

// exactEdits is how many changed lines the library looks for before it settles for a rough answer.
const exactEdits = 100

func splitLines(content []byte) []string { return slices.Collect(strings.Lines(string(content))) }

// edits returns the runs of lines that differ. Where there are too many for an exact search, the
// lines that each side has once cut the work into pieces that are small enough.
func edits(old, new []string) []lcs.Diff {
	whole, changed := search(old, new), 0
	for _, edit := range whole {
		changed += edit.End - edit.Start + edit.ReplEnd - edit.ReplStart
	}
	if changed < exactEdits || len(old) == 0 || len(new) == 0 {
		return whole
	}
	var pieces []lcs.Diff
	var from anchor
	for _, to := range append(anchors(old, new), anchor{len(old), len(new)}) {
		for _, edit := range search(old[from.old:to.old], new[from.new:to.new]) {
			pieces = append(pieces, lcs.Diff{
				Start: from.old + edit.Start, End: from.old + edit.End,
				ReplStart: from.new + edit.ReplStart, ReplEnd: from.new + edit.ReplEnd,
			})
		}
		from = anchor{to.old + 1, to.new + 1}
	}
	return pieces
}

func search(old, new []string) []lcs.Diff {
	switch {
	case slices.Equal(old, new):
		return nil
	case len(old) == 0 || len(new) == 0 || len(old)+len(new) == 2:
		return []lcs.Diff{{End: len(old), ReplEnd: len(new)}}
	}
	return lcs.DiffLines(old, new)
}

// An anchor is the place on each side of a line that they share.
type anchor struct{ old, new int }

// anchors returns the longest series of lines that each side has exactly once, and in the same order.
func anchors(old, new []string) []anchor {
	type sightings struct{ inOld, inNew, atNew int }
	seen := make(map[string]sightings, len(old))
	for _, line := range old {
		seen[line] = sightings{inOld: seen[line].inOld + 1}
	}
	for at, line := range new {
		if s, shared := seen[line]; shared {
			seen[line] = sightings{s.inOld, s.inNew + 1, at}
		}
	}
	type link struct {
		anchor
		previous *link
	}
	var ends []*link // of the series of each length that ends soonest
	for at, line := range old {
		if s := seen[line]; s.inOld == 1 && s.inNew == 1 {
			length := sort.Search(len(ends), func(i int) bool { return ends[i].new > s.atNew })
			next := &link{anchor: anchor{at, s.atNew}}
			if length > 0 {
				next.previous = ends[length-1]
			}
			if length == len(ends) {
				ends = append(ends, nil)
			}
			ends[length] = next
		}
	}
	series := make([]anchor, len(ends))
	for i := len(ends) - 1; i >= 0; i-- {
		if series[i] = ends[i].anchor; i > 0 {
			ends[i-1] = ends[i].previous
		}
	}
	return series
}
