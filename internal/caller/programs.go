package caller

import (
	"path"
	"slices"
	"strings"

	"guardfs/internal/agents"
	"guardfs/internal/proc"
	"guardfs/internal/text"
)

// A role is what a program means for the steps of the processes below it.
type role int

const (
	unknown role = iota
	script       // a shell that runs a script or a -c string: all of it is one command
	tool         // does one job and exits: whatever it starts is part of that job
	prompt       // a shell that reads commands: each is a step
	agent        // each process that it starts is a tool call
	host         // an editor, a terminal or a server: like an agent, for a person
)

func words(text string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

var (
	shells       = words("sh bash dash zsh ksh mksh ash fish csh tcsh nu elvish xonsh pwsh")
	interpreters = words("node nodejs bun deno python python3 ruby perl MainThread node-MainThread")
	hosts        = words(`vi vim vim.basic vim.tiny vim.gtk3 nvim nano emacs hx kak micro code code-server codium cursor zed
		zed-editor subl sublime_text tmux screen zellij sshd sshd-session login systemd script`)
	tools = words(`make gmake ninja cmake meson just task bazel gradle mvn ant go cargo rustc gcc cc g++ clang dotnet
		npm npx pnpm yarn pip pip3 uv poetry pytest tox bundle composer git git-lfs hg svn jj
		rm cp mv dd tar unzip rsync find xargs parallel sed awk curl wget patch shred tee`)

	// These git commands rewrite the index only to refresh what it caches of the files.
	gitReaders = words("status diff diff-files diff-index describe ls-files log show blame grep rev-parse")
	// These git options take the next argument as their value.
	gitValueOptions = words("-C -c --git-dir --work-tree --namespace --config-env")
)

// A member is a process in the chain from a caller up to its host.
type member struct {
	proc.Stat
	args []string
}

func (m *member) commandLine() []string {
	if m.args == nil {
		m.args = m.Args()
	}
	return m.args
}

func programName(arg string) string {
	name := strings.TrimPrefix(path.Base(arg), "-") // a login shell
	name, _, _ = strings.Cut(name, " ")             // "npm install", "tmux: server"
	return strings.TrimSuffix(strings.TrimSuffix(name, ":"), ".js")
}

// names are those that the process goes by. A program from a package manager is known by its script.
func (m *member) names() []string {
	args := m.commandLine()
	names := []string{programName(m.Name), programName(args[0])}
	if interpreters[names[0]] || interpreters[names[1]] {
		if at := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); at >= 0 {
			names = append(names, programName(args[1+at]))
		}
	}
	return slices.Compact(names)
}

func (m *member) role() role {
	args := m.commandLine()
	if shells[programName(args[0])] {
		if _, interactive := readShellArgs(args); interactive && !m.Forked {
			return prompt
		}
		return script
	}
	if agents.IsHelper(programName(args[0]), args[1:]) {
		return tool
	}
	for _, name := range m.names() {
		switch {
		case tools[name] || m.Forked && (agents.IsProgram(name) || hosts[name]) && name != "tmux" && name != "screen":
			return tool
		case agents.IsProgram(name):
			return agent
		case hosts[name]:
			return host
		}
	}
	return unknown
}

// readShellArgs returns a shell's -c string, and whether it reads its commands from standard input.
func readShellArgs(args []string) (command string, interactive bool) {
	var inline, stdin bool
	for i := 1; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--rcfile" || arg == "--init-file":
			i++
		case strings.HasPrefix(arg, "--") || arg == "-":
		case strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+"):
			inline = inline || strings.Contains(arg, "c")
			stdin = stdin || strings.Contains(arg, "s")
			if strings.ContainsAny(arg, "oO") {
				i++
			}
		case inline:
			return arg, false
		default:
			return "", stdin
		}
	}
	return "", !inline
}

// Label renders a command line as a person would have typed it.
func Label(args []string) string {
	if shells[programName(args[0])] {
		if command, _ := readShellArgs(args); command != "" {
			return command
		}
	}
	if len(args) == 1 {
		return args[0] // a program may have rewritten its arguments into one title
	}
	quoted := make([]string, len(args))
	for i, arg := range args {
		if quoted[i] = arg; arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$`|&;<>()*?[]#!{}") {
			quoted[i] = text.SingleQuoted(arg)
		}
	}
	return strings.Join(quoted, " ")
}

// refreshesIndex reports whether the process is a git command that only looks.
func (m *member) refreshesIndex() bool {
	if m.Name != "git" {
		return false
	}
	args := m.commandLine()
	for i := 1; i < len(args); i++ {
		if gitValueOptions[args[i]] {
			i++
		} else if args[i] == "update-index" {
			rest := slices.DeleteFunc(slices.Clone(args[i+1:]), func(arg string) bool { return arg == "-q" || arg == "--ignore-submodules" })
			return len(rest) == 1 && strings.HasSuffix(rest[0], "-refresh")
		} else if !strings.HasPrefix(args[i], "-") {
			return gitReaders[args[i]]
		}
	}
	return false
}
