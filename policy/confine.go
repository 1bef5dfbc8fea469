package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"guardfs/internal/agents"
	"guardfs/policy/internal/tomlfile"
)

// Confinement is the kernel's hold on a session.
type Confinement struct {
	// Active means that the session was started with --confine, or inside one that was.
	Active bool `json:"active"`
	// Writable holds the absolute paths that the configuration opens.
	Writable []string `json:"writable,omitempty"`
	// Agents get their state although the command does not name them.
	Agents []string `json:"agents,omitempty"`
	// Granted is all that an active session may change outside the workspace, but for devices.
	Granted []string `json:"granted,omitempty"`
}

var confineKeys = []key{
	{"confine.writable", tomlfile.Array, `["~/datasets/scratch"]`,
		openings(writablePath, func(p *Policy) *[]string { return &p.Confine.Writable })},
	{"confine.agents", tomlfile.Array, `["claude"]`,
		openings(confinableAgent, func(p *Policy) *[]string { return &p.Confine.Agents })},
}

// openings parses a list of which each new entry lets a confined command change more, and so waits for trust.
func openings(parse func(dir, key string, item tomlfile.Value) (string, *problem), list func(*Policy) *[]string) parser {
	return func(dir, key string, value tomlfile.Value) (edits []edit, _ *problem) {
		if len(value.Items) > maxEntries {
			return nil, problemAt(value, "%s has more than %d entries; remove some", key, maxEntries)
		}
		for _, item := range value.Items {
			if item.Kind != tomlfile.String {
				return nil, notAString(key, item)
			}
			entry, problem := parse(dir, key, item)
			if problem != nil {
				return nil, problem
			}
			edits = append(edits, addition(key, item, entry, loosening, list))
		}
		return edits, nil
	}
}

func writablePath(dir, key string, item tomlfile.Value) (string, *problem) {
	text := item.Text
	otherHome := strings.HasPrefix(text, "~") && !strings.HasPrefix(text, "~/")
	if strings.TrimSpace(text) == "" || otherHome || strings.ContainsAny(text, "*$\x00") {
		return "", problemAt(item, `%s: %s is not a plain path; name one folder or file, like "~/datasets/scratch", with no pattern or variable`, key, tomlfile.Quote(text))
	}
	path := filepath.Clean(fileFrom(dir, text))
	if !filepath.IsAbs(path) {
		return "", problemAt(item, "%s: %s needs a home folder; set HOME, or write the path in full", key, tomlfile.Quote(text))
	}
	return path, nil
}

func confinableAgent(_, key string, item tomlfile.Value) (string, *problem) {
	if known := agents.Confinable(); !slices.Contains(known, item.Text) {
		return "", problemAt(item, "%s: %s is not one of %s; for another agent, list its folders under writable", key, tomlfile.Quote(item.Text), strings.Join(known, ", "))
	}
	return item.Text, nil
}
