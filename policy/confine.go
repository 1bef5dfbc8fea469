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

// Each new entry lets a confined command change more, and so waits for trust.
var confineKeys = []key{
	{"confine.writable", tomlfile.Array, `["~/datasets/scratch"]`,
		entries(loosening, writablePath, "entries; remove some", func(p *Policy) *[]string { return &p.Confine.Writable })},
	{"confine.agents", tomlfile.Array, `["claude"]`,
		entries(loosening, confinableAgent, "entries; remove some", func(p *Policy) *[]string { return &p.Confine.Agents })},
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
