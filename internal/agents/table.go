package agents

var sharedSkills = Site{".agents/skills", ".agents/skills"}

// table is in the order in which agents are listed to a person.
var table = []Agent{
	{
		Name: "claude", Programs: []string{"claude", "claude-code"}, Dialect: Claude, Asks: true,
		Hooks: Site{".claude/settings.json", ".claude/settings.json"}, LocalSettings: ".claude/settings.local.json", RootOnly: true,
		Skills: Site{".claude/skills", ".claude/skills"},
		moves:  []move{{"CLAUDE_CONFIG_DIR", ".claude/"}, {"XDG_CACHE_HOME", ".cache/"}},
		notes:  ".claude/plans .claude/projects .claude/todos .claude/agent-memory",
		State: State{
			Root: ".claude/", Files: "history.jsonl", Login: ".credentials.json", Whole: ".cache/claude-cli-nodejs",
			Folders: "backups cache debug file-history paste-cache plans plugins/store projects rm-guard session-env sessions " +
				"shell-snapshots tasks todos",
		},
		sandbox: sandbox{
			folders: "/.claude /.claude/.cc-writes", gitFolders: true,
			files: "/.git/config.worktree /.git/objects/info/alternates",
		},
	},
	{
		Name: "codex", Programs: []string{"codex"}, Dialect: Codex,
		Hooks: Site{".codex/hooks.json", ".codex/hooks.json"}, Skills: sharedSkills, SkillExtras: []string{"agents/openai.yaml"},
		Steps:        []string{"trust the guardfs hooks in Codex, under /hooks: until then it skips them without a word"},
		ProjectSteps: []string{"trust this folder in Codex: it reads a project's hooks only then"},
		moves:        []move{{"CODEX_HOME", ".codex/"}},
		notes:        ".codex/memories",
		State: State{
			Root: ".codex/", Files: "history.jsonl installation_id", Login: "auth.json",
			Folders: "archived_sessions log sessions shell_snapshots thread-writer-locks tmp",
		},
		sandbox: sandbox{program: "codex-linux", flag: "--codex-run-as"},
	},
	{
		Name: "gemini", Programs: []string{"gemini"}, Marker: "GEMINI_CLI", Dialect: Gemini,
		Hooks: Site{".gemini/settings.json", ".gemini/settings.json"}, RootOnly: true, Skills: sharedSkills,
		ProjectSteps: []string{"trust this folder in Gemini CLI: it runs a project's hooks only then"},
		moves:        []move{{"GEMINI_CLI_HOME", ""}},
		notes:        ".gemini/tmp",
		State:        State{Root: ".gemini/", Whole: ".gemini/"},
	},
	{
		Name: "copilot", Programs: []string{"copilot"}, Dialect: Copilot, Asks: true,
		Hooks: Site{".github/hooks/guardfs.json", ".copilot/hooks/guardfs.json"}, Skills: sharedSkills,
		ProjectSteps: []string{"trust this folder in Copilot CLI: until then it skips the hooks without a word"},
		moves:        []move{{"COPILOT_HOME", ".copilot/"}, {"COPILOT_HOME", ".agents/"}, {"XDG_CACHE_HOME", ".cache/"}},
		notes:        ".copilot/session-state",
		State:        State{Root: ".copilot/", Whole: ".copilot/ .cache/copilot"},
	},
	{
		Name: "cursor", Programs: []string{"cursor-agent"}, Marker: "CURSOR_AGENT", Dialect: Cursor, Experimental: true,
		Hooks: Site{".cursor/hooks.json", ".cursor/hooks.json"}, Skills: sharedSkills,
		ProjectSteps: []string{"trust this folder in Cursor: it runs a project's hooks only then"},
		notes:        ".cursor/plans",
	},
	{
		Name: "opencode", Programs: []string{"opencode"}, Marker: "OPENCODE", Dialect: Plugin,
		Hooks: Site{".opencode/plugins/guardfs.js", ".config/opencode/plugins/guardfs.js"}, Skills: sharedSkills,
		moves: []move{
			{"XDG_CONFIG_HOME", ".config/"}, {"XDG_DATA_HOME", ".local/share/"}, {"XDG_STATE_HOME", ".local/state/"}, {"XDG_CACHE_HOME", ".cache/"},
		},
		notes: ".local/share/opencode/plans",
		State: State{Root: ".local/share/opencode", Whole: ".local/share/opencode .local/state/opencode .cache/opencode", Made: ".config/opencode"},
	},
	{
		Name: "dsh", Programs: []string{"dsh"}, Dialect: Plugin, Asks: true, Experimental: true,
		Hooks: Site{User: ".dsh/cordis.patch.yml"}, Module: ".dsh/guardfs-dsh.mjs", Skills: sharedSkills,
		moves: []move{{"DSH_HOME", ".dsh/"}},
	},
}

// unhooked are the agents of which only the program's name is known. That is enough to tell their steps apart.
var unhooked = []string{"aider", "goose", "amp", "crush", "qwen", "cline", "openhands"}
