package policy

import (
	"os"
	"path/filepath"

	"guardfs/policy/internal/tomlfile"
)

// Load returns the defaults, refined by the user's file and then by the workspace's. Until the
// workspace file is trusted, its settings that would loosen the policy are listed in Withheld.
// With "" for the workspace, only the user's file is read.
func Load(workspace string) (*Policy, error) {
	p := Default()
	if home := xdgHome("XDG_CONFIG_HOME", ".config"); home != "" {
		user, err := readConfig(filepath.Join(home, "guardfs", "config.toml"))
		if err != nil {
			return nil, err
		}
		if user != nil {
			if err := p.refine(user, "user", true); err != nil {
				return nil, err
			}
		}
	}
	if workspace == "" {
		return p, nil
	}
	local, err := readConfig(filepath.Join(workspace, FileName))
	if err != nil {
		return nil, err
	}
	if local != nil {
		trusted, once := trustIn(workspace, local.content)
		if err := p.refine(local, "workspace", trusted); err != nil {
			return nil, err
		}
		if once && !trusted {
			p.closeGate(local)
		}
	}
	return p, nil
}

// config is a valid configuration file. Trust is judged on the very bytes that gave the edits.
type config struct {
	path    string
	content []byte
	edits   []edit
}

// readConfig returns nil and no error if there is no file at path.
func readConfig(path string) (*config, error) {
	file, err := tomlfile.Read(path)
	if file == nil {
		return nil, err
	}
	c := &config{path: path, content: file.Content}
	for _, setting := range file.Settings {
		edits, problem := editsOf(filepath.Dir(path), setting)
		if problem != nil {
			return nil, tomlfile.Errorf(path, problem.line, "%s", problem.text)
		}
		c.edits = append(c.edits, edits...)
	}
	return c, nil
}

func (p *Policy) refine(c *config, scope string, trusted bool) error {
	p.Sources = append(p.Sources, Source{Path: c.path, Scope: scope, Trusted: trusted})
	for _, e := range c.edits {
		if trusted || !e.loosens(p) {
			e.apply(p)
		} else {
			p.Withheld = append(p.Withheld, Withheld{Key: e.key, Value: e.value.Text, Line: e.value.Line})
		}
	}
	return p.checkGates(c.path)
}

// xdgHome returns an XDG base folder, or "" if there is none. A relative path does not count: it
// would let the current folder, and so a clone, supply the user's own files.
func xdgHome(variable, underHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, underHome)
	}
	return ""
}
