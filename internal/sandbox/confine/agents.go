//go:build linux

package confine

import (
	"path/filepath"
	"slices"
	"strings"
)

// An agent is where one client keeps what it must write. Its settings, hooks, skills and instructions
// lie beside that, and are left out wherever the client allows it.
type agent struct {
	// root is its folder, as for [locate]. folders and files are in there, and are made if missing.
	root           []string
	folders, files string
	// login is the file in root that it rewrites to renew its credentials.
	login string
	// more grants what does not fit the above.
	more func(p *Plan, root string)
	// hint is the note for a command that would run into the client's own sandbox.
	hint func(root, workspace string, words []string) string
}

func agents() map[string]agent {
	return map[string]agent{
		"claude": {
			root: []string{"$CLAUDE_CONFIG_DIR", "$HOME/.claude"},
			folders: "backups cache debug file-history paste-cache plans plugins/store projects rm-guard session-env sessions " +
				"shell-snapshots tasks todos",
			files: "history.jsonl",
			login: ".credentials.json",
			more:  claudeState,
			hint:  claudeHint,
		},
		"codex": {
			root:    []string{"$CODEX_HOME", "$HOME/.codex"},
			folders: "archived_sessions log sessions shell_snapshots thread-writer-locks tmp",
			files:   "history.jsonl installation_id",
			login:   "auth.json",
			more:    codexState,
			hint:    codexHint,
		},
		"gemini":   {root: []string{"$GEMINI_CLI_HOME/.gemini", "$HOME/.gemini"}, more: wholeFolder},
		"copilot":  {root: []string{"$COPILOT_HOME", "$HOME/.copilot"}, more: copilotState},
		"opencode": {root: []string{"$XDG_DATA_HOME/opencode", "$HOME/.local/share/opencode"}, more: opencodeState},
	}
}

func claudeState(p *Plan, root string) {
	p.offer(root, lockFolders, makeFolder)
	p.offer(locate("$CLAUDE_CONFIG_DIR/.claude.json", "$HOME/.claude.json"), rewrite, makeFile("{}\n"))
	p.offer(locate("$XDG_CACHE_HOME/claude-cli-nodejs", "$HOME/.cache/claude-cli-nodejs"), everything, makeFolder)
}

// SQLite deletes files beside a database, and Codex keeps its databases beside its hooks and settings.
// Only with the databases elsewhere can those stay read-only.
func codexState(p *Plan, root string) {
	databases := locate("$CODEX_SQLITE_HOME", filepath.Join(root, "confined-sqlite"))
	p.Env["CODEX_SQLITE_HOME"] = databases
	p.offer(databases, everything, makeFolder)
}

func copilotState(p *Plan, root string) {
	wholeFolder(p, root)
	wholeFolder(p, locate("$XDG_CACHE_HOME/copilot", "$HOME/.cache/copilot"))
}

func opencodeState(p *Plan, root string) {
	wholeFolder(p, root)
	wholeFolder(p, locate("$XDG_STATE_HOME/opencode", "$HOME/.local/state/opencode"))
	wholeFolder(p, locate("$XDG_CACHE_HOME/opencode", "$HOME/.cache/opencode"))
	// It makes this one as it starts, but can do without writing there.
	p.offer(locate("$XDG_CONFIG_HOME/opencode", "$HOME/.config/opencode"), 0, makeFolder)
}

// wholeFolder is for a client that saves by renaming at the top of its folder, which no lesser right allows.
func wholeFolder(p *Plan, root string) { p.offer(root, everything, makeFolder) }

func (p *Plan) grantAgents(args, configured []string) {
	words := commandWords(args)
	started := agentOf(words)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{started}, configured...)))) {
		a := agents()[name]
		root := locate(a.root...)
		if root == "" {
			continue
		}
		a.more(p, root)
		for name := range strings.FieldsSeq(a.folders) {
			p.offer(filepath.Join(root, name), everything, makeFolder)
		}
		for name := range strings.FieldsSeq(a.files) {
			p.offer(filepath.Join(root, name), rewrite, makeFile(""))
		}
		if a.login != "" {
			p.offer(filepath.Join(root, a.login), rewrite, nil)
		}
		if name == started && a.hint != nil {
			if hint := a.hint(root, p.workspace, words); hint != "" {
				p.note("%s", hint)
			}
		}
	}
}
