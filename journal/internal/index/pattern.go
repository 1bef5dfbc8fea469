package index

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// A pattern is a glob, made ready for a million paths.
type pattern struct {
	text     string
	anchored bool
	// glob is what a path or one of its folders must match, or with byName a name in it. It is empty if the text is malformed.
	glob   string
	byName bool
	// needle is in every path that matches, and is much cheaper to look for.
	needle     string
	ignoreCase bool
	entersGit  bool
}

func newPattern(text string) *pattern {
	p := &pattern{ignoreCase: text == strings.ToLower(text), entersGit: strings.Contains(text, ".git")}
	text, p.anchored = strings.CutPrefix(text, "/")
	p.text = strings.TrimRight(text, "/")
	switch p.byName = !p.anchored && !strings.Contains(p.text, "/"); {
	case !doublestar.ValidatePattern(p.text):
	case p.byName || p.anchored:
		p.glob = p.text
	default:
		p.glob = "**/" + p.text
	}
	plain := p.text
	if first := strings.IndexAny(plain, `[{\`); first >= 0 {
		plain = plain[:first] + "*" + plain[max(strings.LastIndexAny(plain, `]}\`), first)+1:]
	}
	for run := range strings.FieldsFuncSeq(plain, func(c rune) bool { return strings.ContainsRune("*?/", c) }) {
		if len(run) > len(p.needle) {
			p.needle = run
		}
	}
	return p
}

// A likeness ranks how a path matches. A name such as [id].tsx is meant as it is written, if any path has it.
type likeness int

const (
	unlike likeness = iota
	asGlob
	asWritten
)

func (p *pattern) compare(path string) likeness {
	if p.ignoreCase {
		path = strings.ToLower(path)
	}
	if !strings.Contains(path, p.needle) || !p.entersGit && policy.InGitFolder(path) {
		return unlike
	}
	if at := strings.Index("/"+path+"/", "/"+p.text+"/"); at == 0 || at > 0 && !p.anchored {
		return asWritten
	}
	if p.glob != "" && p.globs(path) {
		return asGlob
	}
	return unlike
}

func (p *pattern) globs(path string) bool {
	if !p.byName {
		return doublestar.MatchUnvalidated(p.glob, path) || doublestar.MatchUnvalidated(p.glob+"/**", path)
	}
	for name := range strings.SplitSeq(path, "/") {
		if doublestar.MatchUnvalidated(p.glob, name) {
			return true
		}
	}
	return false
}

// ByPattern returns the entries of the paths inside the query's that a pattern matches, newest first.
func ByPattern(db *kv.DB, query Query, text string) ([]Entry, error) {
	inside := insidePrefix(query.Path)
	var entries []Entry
	wanted, previous, match, best := newPattern(text), "", unlike, asGlob
	err := db.Scan(kv.Range{Prefix: inside}, func(key, value []byte) error {
		entry := parseEntry(key, value)
		if len(entry.Path) < len(inside) || !query.wantsKindOf(entry) {
			return nil
		}
		if string(entry.Path) != previous {
			previous = string(entry.Path)
			// The page's bounds have no say in this, so that all pages read the pattern alike.
			if match = wanted.compare(previous[len(inside)-1:]); match > best {
				best, entries = match, nil
			}
		}
		if entry.Path = nil; match == best && query.selects(entry) {
			entries = append(entries, entry)
		}
		return nil
	})
	return newestEntries(entries, len(entries)), err
}
