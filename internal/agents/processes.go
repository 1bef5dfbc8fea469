package agents

import (
	"slices"
	"strings"
)

// A sandbox is an agent's own. It needs a placeholder at each missing path that it mounts over.
type sandbox struct {
	// An agent that is also its own sandbox, or a helper in there, then has a name that starts
	// with program or a first argument that starts with flag.
	program, flag string
	// folders and files are the endings of the placeholders that the agent makes by itself, and does
	// not remove. gitFolders adds every folder inside a .git.
	folders, files string
	gitFolders     bool
}

// IsProgram reports whether a process of this name is an agent.
func IsProgram(name string) bool {
	return slices.Contains(unhooked, name) || slices.ContainsFunc(table, func(a Agent) bool { return slices.Contains(a.Programs, name) })
}

// IsHelper reports whether a program with these arguments is an agent that acts as its own sandbox or tool.
func IsHelper(program string, args []string) bool {
	return slices.ContainsFunc(table, func(a Agent) bool {
		s := a.sandbox
		return s.program != "" && (strings.HasPrefix(program, s.program) || len(args) > 0 && strings.HasPrefix(args[0], s.flag))
	})
}

// MayBeSandbox reports whether a process of this name belongs to an agent that is its own sandbox.
func MayBeSandbox(program string) bool {
	return slices.ContainsFunc(table, func(a Agent) bool { return a.sandbox.program != "" && strings.HasPrefix(program, a.Name) })
}

// MakesPlaceholder reports whether the agent makes this path of a workspace only for its sandbox.
func (a Agent) MakesPlaceholder(path string, isDir bool) bool {
	endings := a.sandbox.files
	if isDir {
		endings = a.sandbox.folders
	}
	return isDir && a.sandbox.gitFolders && strings.Contains("/"+path, "/.git/") ||
		slices.ContainsFunc(strings.Fields(endings), func(ending string) bool { return strings.HasSuffix("/"+path, ending) })
}
