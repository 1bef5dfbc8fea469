package install

import (
	"fmt"
	"path/filepath"

	"guardfs/intercept/install/internal/fileset"
	places "guardfs/internal/agents"
)

// A site is where an agent looks for something: below a project, and below the home folder unless a variable moves it.
type site struct{ project, user string }

// A location is a path below a base. Uninstall never removes the base: an agent may refuse to
// start if its variable names a folder that is gone.
type location struct{ base, below string }

func (l location) path() string { return filepath.Join(l.base, l.below) }

func (l location) join(name string) location { return location{l.base, filepath.Join(l.below, name)} }

func (l location) read() (*fileset.File, error) { return fileset.Read(l.path()) }

func (t Target) locate(s site) (location, error) {
	if t.Workspace != "" {
		if s.project == "" {
			return location{}, fmt.Errorf("%s has no settings in a project", t.Agent)
		}
		return location{t.Workspace, s.project}, nil
	}
	variable, below := places.Locate(t.Agent, s.user, t.Getenv)
	base := t.Getenv(variable)
	if !filepath.IsAbs(base) {
		return location{}, fmt.Errorf("%s is %q, so the user's settings cannot be found; set it to an absolute path", variable, base)
	}
	return location{filepath.Clean(base), below}, nil
}
