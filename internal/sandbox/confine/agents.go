//go:build linux

package confine

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"guardfs/internal/agents"
	"guardfs/internal/disk"
)

// ownSandboxes are the agents that bring a sandbox, and need more than their row of the table says.
var ownSandboxes = map[string]struct {
	grant func(p *Plan, root string)
	// hint is the note for a command that would run into that sandbox.
	hint func(root, workspace string, words []string) string
}{"claude": {claudeState, claudeHint}, "codex": {codexState, codexHint}}

func claudeState(p *Plan, root string) {
	p.offer(root, lockFolders, makeFolder)
	p.offer(locate("$CLAUDE_CONFIG_DIR/.claude.json", "$HOME/.claude.json"), rewrite, makeFile("{}\n"))
}

// SQLite deletes files beside a database, and Codex keeps its databases beside its hooks and settings.
// Only with the databases elsewhere can those stay read-only.
func codexState(p *Plan, root string) {
	databases := locate("$CODEX_SQLITE_HOME", filepath.Join(root, "confined-sqlite"))
	p.Env["CODEX_SQLITE_HOME"] = databases
	p.offer(databases, everything, makeFolder)
}

func (p *Plan) grantAgents(args, configured []string) {
	words := commandWords(args)
	started := agentOf(words)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{started}, configured...)))) {
		agent := agents.Named(name)
		state, own := agent.State, ownSandboxes[name]
		at := func(inHome string) string { return locate(agent.Places(inHome, os.Getenv)...) }
		root := at(state.Root)
		if state.Root == "" || root == "" {
			continue
		}
		if own.grant != nil {
			own.grant(p, root)
		}
		for folder := range strings.FieldsSeq(state.Whole) {
			p.offer(at(folder), everything, makeFolder)
		}
		for folder := range strings.FieldsSeq(state.Made) {
			p.offer(at(folder), 0, makeFolder)
		}
		for name := range strings.FieldsSeq(state.Folders) {
			p.offer(filepath.Join(root, name), everything, makeFolder)
		}
		for name := range strings.FieldsSeq(state.Files) {
			p.offer(filepath.Join(root, name), rewrite, makeFile(""))
		}
		if state.Login != "" {
			p.offer(filepath.Join(root, state.Login), rewrite, nil)
		}
		if name == started && own.hint != nil {
			if hint := own.hint(root, p.workspace, words); hint != "" {
				p.note("%s", hint)
			}
		}
	}
}

// commandWords returns a command's arguments, with a shell's -c string split up.
func commandWords(args []string) []string {
	shell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[0]))
	if shell && len(args) > 2 && strings.HasPrefix(args[1], "-") && strings.HasSuffix(args[1], "c") {
		return strings.Fields(args[2])
	}
	return args
}

// These start the program that a later argument names.
const launchers = "env exec nice nohup time timeout stdbuf node bun npx bunx pnpx"

// agentOf returns the agent that a command starts, or "". Only a program's place counts, so that
// `grep claude` opens nobody's state.
func agentOf(words []string) string {
	for _, word := range words {
		if word == "" || strings.ContainsAny(word[:1], "-0123456789") || strings.Contains(word, "=") {
			continue // a launcher's option, its time limit or an assignment
		}
		name, _, _ := strings.Cut(filepath.Base(word), "@") // an npm package's version
		name = strings.TrimSuffix(name, ".js")
		if slices.Contains(strings.Fields(launchers), name) {
			continue
		}
		for _, suffix := range []string{"-code", "-cli", "-ai"} { // as in the names of their npm packages
			name = strings.TrimSuffix(name, suffix)
		}
		if slices.Contains(agents.Confinable(), name) {
			return name
		}
		break
	}
	return ""
}

// The clients' own sandboxes use bubblewrap, which must mount, and Landlock forbids that. The client
// then starts, but each of its commands fails. A settings file that cannot be read only costs the hint.

func claudeHint(root, workspace string, words []string) string {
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
			text = readRegular(disk.Absolute(workspace, source))
		}
		_ = json.Unmarshal(text, &settings)
	}
	if !settings.Sandbox.Enabled {
		return ""
	}
	return `Claude Code's own sandbox cannot start under --confine, so its commands will fail; add --settings '{"sandbox":{"enabled":false}}'`
}

func codexHint(root, _ string, words []string) string {
	const off = "danger-full-access"
	var config struct {
		Mode string `toml:"sandbox_mode"`
	}
	_ = toml.Unmarshal(readRegular(filepath.Join(root, "config.toml")), &config)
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

// readRegular returns nothing for what is no regular file: a clone may bring a link to a pipe or a device.
func readRegular(path string) []byte {
	content, _ := disk.ReadRegular(path, 64<<20)
	return content
}
