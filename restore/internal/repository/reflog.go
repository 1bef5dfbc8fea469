package repository

import (
	"slices"
	"strconv"
	"strings"
)

// A reflog is a ref's earlier values, oldest first.
type reflog []logEntry

// A logEntry is a line of a reflog. rest is who wrote it, when and why.
type logEntry struct{ old, new, rest string }

func parseReflog(content []byte) (log reflog) {
	for line := range strings.Lines(string(content)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3); len(fields) == 3 {
			log = append(log, logEntry{fields[0], fields[1], fields[2]})
		}
	}
	return log
}

func (log reflog) bytes() []byte {
	content := []byte{}
	for _, entry := range log {
		content = append(content, entry.old+" "+entry.new+" "+entry.rest+"\n"...)
	}
	return content
}

// tip returns the newest value, or "".
func (log reflog) tip() string {
	if len(log) == 0 {
		return ""
	}
	return log[len(log)-1].new
}

// keys tells the entries apart. It leaves out the old value, which git rewrites when it drops the entry before.
func (log reflog) keys() []string {
	seen, keys := map[string]int{}, make([]string, len(log))
	for i, entry := range log {
		key := entry.new + " " + strings.TrimSuffix(entry.rest, "\t")
		keys[i] = key + "\n" + strconv.Itoa(seen[key])
		seen[key]++
	}
	return keys
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// without returns the entries that another log lacks.
func (log reflog) without(other reflog) reflog { return log.withoutAdded(nil, other) }

// withoutAdded returns the log without the entries that after has and before lacks.
func (log reflog) withoutAdded(before, after reflog) (rest reflog) {
	old, left := setOf(before.keys()), setOf(after.keys())
	for i, key := range log.keys() {
		if old[key] || !left[key] {
			rest = append(rest, log[i])
		}
	}
	return rest
}

func (log reflog) ids() (ids []string) {
	for _, entry := range log {
		ids = append(ids, entry.old, entry.new)
	}
	return ids
}

// withDropped returns the log with the entries that before has and after lacks, each behind the one that it followed.
func (log reflog) withDropped(before, after reflog) reflog {
	stayed, there := setOf(after.keys()), setOf(log.keys())
	following, anchor := map[string]reflog{}, ""
	for i, key := range before.keys() {
		if there[key] {
			anchor = key
		} else if !stayed[key] {
			following[anchor] = append(following[anchor], before[i])
		}
	}
	merged := following[""]
	for i, key := range log.keys() {
		merged = append(append(merged, log[i]), following[key]...)
	}
	return merged
}

// chained makes each entry start from the one before, as the stash's do.
func (log reflog) chained() reflog {
	log = slices.Clone(log)
	for i := range log {
		if log[i].old = strings.Repeat("0", len(log[i].new)); i > 0 {
			log[i].old = log[i-1].new
		}
	}
	return log
}
