package agent

import (
	"cmp"
	"path"

	"guardfs/intercept/internal/place"
	"guardfs/internal/agents"
)

// place tells the three folders of a payload apart. own is the hook's working directory.
func (p *Payload) place(f *fields, own string, getenv func(string) string) {
	switch agents.Named(p.Agent).Dialect {
	case agents.Codex: // its cwd is the call's workdir, and it starts hooks where it stands
		p.Project = from(own, f.WorkspaceCwd)
		p.Standing = p.Project
	case agents.Cursor: // its cwd is the call's too, and it starts the user's hooks in ~/.cursor
		p.Project = cmp.Or(append(f.WorkspaceRoots, "")[0], getenv("CLAUDE_PROJECT_DIR"))
		a := readArguments(f.Input)
		at := from(from(from(own, cmp.Or(f.Cwd, p.Project)), a.text("working_directory")), a.text("file_path"))
		for _, root := range f.WorkspaceRoots {
			if place.LiesIn(at, path.Clean(root)) {
				p.Project = root
				break
			}
		}
		p.Standing = from(own, cmp.Or(p.Project, f.Cwd))
	case agents.Plugin: // a CLAUDE_PROJECT_DIR here is another agent's
		p.Standing = from(own, f.Cwd)
	default:
		p.Project = getenv("CLAUDE_PROJECT_DIR")
		p.Standing = from(own, cmp.Or(f.Cwd, p.Project))
	}
	p.Dir = from(p.Standing, f.Cwd)
}

// from resolves a folder that may be relative, or empty.
func from(base, dir string) string {
	if path.IsAbs(dir) {
		return path.Clean(dir)
	}
	return path.Join(base, dir)
}
