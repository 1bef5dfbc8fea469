package install

import (
	"fmt"
	"path/filepath"

	"guardfs/intercept/install/internal/fileset"
	"guardfs/internal/agents"
)

// A location is a path below a base. Uninstall never removes the base: an agent may refuse to
// start if its variable names a folder that is gone.
type location struct{ base, below string }

func (l location) path() string { return filepath.Join(l.base, l.below) }

func (l location) join(name string) location { return location{l.base, filepath.Join(l.below, name)} }

func (l location) read() (*fileset.File, error) { return fileset.Read(l.path()) }

func (t Target) locate(s agents.Site) (location, error) {
	if t.Workspace != "" {
		if s.Project == "" {
			return location{}, fmt.Errorf("%s has no settings in a project", t.Agent)
		}
		return location{t.Workspace, s.Project}, nil
	}
	variable, below := agents.Named(t.Agent).Locate(s.User, t.Getenv)
	base := t.Getenv(variable)
	if !filepath.IsAbs(base) {
		return location{}, fmt.Errorf("%s is %q, so the user's settings cannot be found; set it to an absolute path", variable, base)
	}
	return location{filepath.Clean(base), below}, nil
}
