package compare

import "guardfs/journal"

// A memo remembers the next change to each path. Following a file asks that of every
// folder above it, so the files of one tree would ask the same thousands of times.
type memo struct {
	journal.Journal
	answers map[string][]answer
}

// An answer holds from the number that it was asked for up to its change, or for good if it has none.
type answer struct {
	after uint64
	next  []journal.Change
}

func (m *memo) History(query journal.HistoryQuery) ([]journal.Change, error) {
	if query.After == 0 || query != (journal.HistoryQuery{Path: query.Path, After: query.After, Limit: 1}) {
		return m.Journal.History(query)
	}
	const mostPerPath = 16 // a long trail is walked once, and must not be searched at each change
	known := m.answers[query.Path]
	for _, a := range known {
		if a.after <= query.After && (len(a.next) == 0 || query.After < a.next[0].Seq) {
			return a.next, nil
		}
	}
	next, err := m.Journal.History(query)
	if err == nil {
		m.answers[query.Path] = append(known[max(len(known)-mostPerPath+1, 0):], answer{query.After, next})
	}
	return next, err
}
