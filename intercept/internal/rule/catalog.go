package rule

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// A Catalog is sets of rules, in order. A built-in pack is parsed only once a command needs it, since a hook
// has little more time than it takes to parse them all.
type Catalog []*lazySet

type lazySet struct {
	// ids and programs hold what the pack defines and matches, each between separators. With neither, it may have any.
	ids, programs string
	set           func() *Set
}

// BuiltIn adds a pack that is known to be well formed, and laid out as [skim] expects.
func (c Catalog) BuiltIn(file string, content []byte) Catalog {
	pack := &lazySet{set: sync.OnceValue(func() *Set {
		set := &Set{}
		if err := set.Add(file, content, true); err != nil {
			panic(err) // the tests read them all
		}
		return set
	})}
	pack.ids, pack.programs = skim(content)
	return append(c, pack)
}

// With adds a set that is parsed already.
func (c Catalog) With(set *Set) Catalog {
	return append(slices.Clip(c), &lazySet{set: func() *Set { return set }})
}

// skim finds a pack's ids, and the first word of each pattern under match, without parsing it.
func skim(content []byte) (ids, programs string) {
	quote, foundIDs, foundPrograms := []byte(`"`), []byte("|"), []byte("|")
	inMatch := false
	for line := range bytes.Lines(content) {
		if id, ok := bytes.CutPrefix(line, []byte(`id = "`)); ok {
			foundIDs = append(append(foundIDs, bytes.TrimRight(id, "\"\n")...), '|')
		}
		if inMatch = bytes.HasPrefix(line, []byte("match = ")) || inMatch && line[0] == ' '; !inMatch {
			continue
		}
		for _, rest, more := bytes.Cut(line, quote); more; _, rest, more = bytes.Cut(rest, quote) {
			var pattern []byte
			pattern, rest, _ = bytes.Cut(rest, quote)
			names, _, _ := bytes.Cut(pattern, []byte(" "))
			foundPrograms = append(append(foundPrograms, names...), '|')
		}
	}
	return string(foundIDs), string(foundPrograms)
}

// Find returns the rule with this id, or nil.
func (c Catalog) Find(id string) *Rule {
	for _, pack := range c {
		if pack.ids == "" || strings.Contains(pack.ids, "|"+id+"|") {
			if r := pack.set().byID[id]; r != nil {
				return r
			}
		}
	}
	return nil
}

// candidates returns the patterns that are about a program.
func (c Catalog) candidates(program string) (all []candidate) {
	word := "|" + program + "|"
	for _, pack := range c {
		if pack.programs == "" || strings.Contains(pack.programs, word) {
			all = append(all, pack.set().byProgram[program]...)
		}
	}
	return all
}

// Knows reports whether any rule is about this program.
func (c Catalog) Knows(program string) bool { return len(c.candidates(program)) > 0 }

// All returns every rule.
func (c Catalog) All() (rules []*Rule) {
	for _, pack := range c {
		rules = append(rules, pack.set().all...)
	}
	return rules
}
