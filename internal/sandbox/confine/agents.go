//go:build linux

package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guardfs/internal/agents"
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
