package install

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"guardfs/intercept/install/internal/jsonedit"
)

// A schema is what an agent demands of its settings. It sets the whole of any other file aside, guardfs's
// hooks included, and most agents do so silently. Each demand was seen with the real client.
type schema struct {
	takes []jsonedit.Deviation
	// names are all that may stand at the top, if the agent minds.
	names []string
	// values has what belongs at each pattern of paths.
	values map[string]demand
	// events are those under which a faulty hook costs the whole file. inEvent has the demands there.
	events  []string
	inEvent map[string]demand
	// once means that no such event may be named twice.
	once bool
}

// A demand is on a value that is there, or if it is needed, on the object that should hold it.
type demand struct {
	// words say what belongs there. They name each kind of value that does, unless there is a form.
	words  string
	form   string // a regular expression for the value as it is written
	needed bool
}

var (
	aString  = demand{words: "a string"}
	aNumber  = demand{words: "a number"}
	aList    = demand{words: "a list"}
	anObject = demand{words: "an object"}
	aSwitch  = demand{words: "true or false"}
)

// deviations are in the order in which they are reported, each with the way to be rid of it.
var deviations = []struct {
	jsonedit.Deviation
	remedy string
}{
	{jsonedit.ByteOrderMark, "save it as UTF-8 without one"}, {jsonedit.Comment, "take the comments out"},
	{jsonedit.TrailingComma, "take that comma out"}, {jsonedit.NotUTF8, "save it as UTF-8"},
}

// check returns the reason for which the agent would reject a file. With no schema, none is known.
func (s *schema) check(agent string, doc *jsonedit.Document) error {
	if s == nil {
		return nil
	}
	taken := doc.Deviations()
	for _, each := range deviations {
		if line := taken[each.Deviation]; line != 0 && !slices.Contains(s.takes, each.Deviation) {
			return fmt.Errorf("line %d has %s, so %s rejects the whole file, hooks and all: %s", line, each.Deviation, agent, each.remedy)
		}
	}
	if err := s.checkValues(doc); err != nil {
		return fmt.Errorf("%w, so %s rejects the whole file, hooks and all", err, agent)
	}
	return nil
}

func (s *schema) checkValues(doc *jsonedit.Document) error {
	for _, name := range doc.Names(nil) {
		if s.names != nil && !slices.Contains(s.names, name) {
			return doc.Fault(jsonedit.Path{name}, "stands where only %s may", strings.Join(s.names, " and "))
		}
	}
	if err := checkDemands(doc, "", s.values); err != nil {
		return err
	}
	for _, event := range s.events {
		if err := doc.Expect(jsonedit.Path{"hooks", event}, jsonedit.Array); err != nil && s.once {
			return err
		}
		if err := checkDemands(doc, "hooks."+event+".", s.inEvent); err != nil {
			return err
		}
		for _, handler := range doc.Match("hooks." + event + ".*.hooks.*") {
			if doc.Text(handler.To("type")) == "command" && doc.Kind(handler.To("command")) != aString.words {
				return doc.Fault(handler, "has no command")
			}
		}
	}
	return nil
}

func checkDemands(doc *jsonedit.Document, below string, demands map[string]demand) error {
	for _, pattern := range slices.Sorted(maps.Keys(demands)) {
		want, cut := demands[pattern], strings.LastIndexByte(pattern, '.')
		for _, path := range doc.Match(below + pattern) {
			if !want.isMet(doc, path) {
				return doc.Fault(path, "is %s, where %s belongs", doc.Brief(path), want.words)
			}
		}
		if !want.needed {
			continue
		}
		for _, parent := range doc.Match(below + pattern[:cut]) {
			if name := pattern[cut+1:]; !doc.Has(parent.To(name)) {
				return doc.Fault(parent, "has no %q", name)
			}
		}
	}
	return nil
}

func (d demand) isMet(doc *jsonedit.Document, path jsonedit.Path) bool {
	if d.form == "" {
		return strings.Contains(d.words, doc.Kind(path))
	}
	return regexp.MustCompile("^(?:" + d.form + ")$").MatchString(doc.Brief(path))
}
