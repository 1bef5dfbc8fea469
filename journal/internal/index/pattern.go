package index

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/bmatcuk/doublestar/v4"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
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

// Similar returns the paths with versions that most resemble path.
func Similar(db *kv.DB, path string) ([]string, error) {
	const most = 5
	type candidate struct {
		path     string
		distance int
	}
	var nearest []candidate
	var previous string
	err := db.Scan(kv.Range{Prefix: schema.Key(schema.PathTag)}, func(key, value []byte) error {
		entry := parseEntry(key, value)
		if entry.Loss != ContentLoss || string(entry.Path) == previous {
			return nil
		}
		previous = string(entry.Path)
		if distance, near := resemblance(path, previous); near {
			nearest = append(nearest, candidate{previous, distance})
			slices.SortStableFunc(nearest, func(a, b candidate) int { return a.distance - b.distance })
			nearest = nearest[:min(len(nearest), most)]
		}
		return nil
	})
	paths := make([]string, len(nearest))
	for i, candidate := range nearest {
		paths[i] = candidate.path
	}
	return paths, err
}

// resemblance goes by the file's name, since its folder is what people misremember.
func resemblance(asked, kept string) (distance int, near bool) {
	if policy.InGitFolder(kept) && !strings.Contains(asked, ".git") {
		return 0, false
	}
	askedDir, askedName := disk.Split(strings.ToLower(asked))
	keptDir, keptName := disk.Split(strings.ToLower(kept))
	tolerated := max(len(askedName)/3, 1) + 1
	distance = levenshtein.ComputeDistance(askedName, keptName)
	if len(askedName) >= 3 && strings.Contains(keptName, askedName) {
		distance = min(distance, tolerated)
	}
	near = distance <= tolerated
	if distance *= 2; askedDir != keptDir {
		distance++
	}
	return distance, near
}
