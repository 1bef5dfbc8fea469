package agents

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"guardfs/internal/disk"
)

// The clients' own sandboxes use bubblewrap, which must mount, and Landlock forbids that. The client
// then starts, but each of its commands fails. A settings file that cannot be read only costs the note.

const maxSettings = 64 << 20

func claudeClash(root, workspace string, words []string) string {
	sources := []string{filepath.Join(root, "settings.json"), filepath.Join(workspace, ".claude/settings.json"), filepath.Join(workspace, ".claude/settings.local.json")}
	for i, word := range words {
		if value, ok := strings.CutPrefix(word, "--settings="); ok {
			sources = append(sources, value)
		} else if word == "--settings" && i+1 < len(words) {
			sources = append(sources, words[i+1])
		}
	}
	var settings struct{ Sandbox struct{ Enabled bool } }
	for _, source := range sources { // each overrides those before it
		text := []byte(strings.Trim(source, "'"))
		if !json.Valid(text) {
			text, _ = disk.ReadRegular(disk.Absolute(workspace, source), maxSettings)
		}
		_ = json.Unmarshal(text, &settings)
	}
	if !settings.Sandbox.Enabled {
		return ""
	}
	return `Claude Code's own sandbox cannot start under --confine, so its commands will fail; add --settings '{"sandbox":{"enabled":false}}'`
}

func codexClash(root, _ string, words []string) string {
	const off = "danger-full-access"
	var config struct {
		Mode string `toml:"sandbox_mode"`
	}
	text, _ := disk.ReadRegular(filepath.Join(root, "config.toml"), maxSettings)
	_ = toml.Unmarshal(text, &config)
	chosen := func(modes ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool {
			return slices.ContainsFunc(modes, func(mode string) bool { return strings.HasSuffix(strings.TrimRight(word, `"'`), mode) })
		})
	}
	if chosen(off, "--yolo", "--dangerously-bypass-approvals-and-sandbox") || config.Mode == off && !chosen("workspace-write", "read-only") {
		return ""
	}
	return "Codex's own sandbox cannot start under --confine, so its commands will fail; add --sandbox " + off
}
