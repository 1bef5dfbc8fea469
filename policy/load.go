package policy

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy/internal/tomlfile"
)

// Load returns the defaults, refined by the user's file and then by the workspace's. Until the
// workspace file is trusted, its settings that would loosen the policy are listed in Withheld.
// With "" for the workspace, only the user's file is read.
func Load(workspace string) (*Policy, error) {
	p := Default()
	var volume unix.Statfs_t
	if unix.Statfs(workspace, &volume) == nil && volume.Blocks > 0 {
		p.Retention.MaxBytes = DefaultQuota(int64(volume.Blocks) * disk.BlockSize(&volume))
	}
	if home := xdgHome("XDG_CONFIG_HOME", ".config"); home != "" {
		if err := p.refine(filepath.Join(home, "guardfs", "config.toml"), ""); err != nil {
			return nil, err
		}
	}
	if workspace != "" {
		if err := p.refine(filepath.Join(workspace, FileName), workspace); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// config is a valid configuration file. Trust is judged on the very bytes that gave the edits.
type config struct {
	content []byte
	edits   []edit
}

// readConfig returns nil and no error if there is no file at path.
func readConfig(path string) (*config, error) {
	file, err := tomlfile.Read(path)
	if file == nil {
		return nil, err
	}
	c := &config{content: file.Content}
	for _, setting := range file.Settings {
		edits, problem := editsOf(filepath.Dir(path), setting)
		if problem != nil {
			return nil, tomlfile.Errorf(path, problem.line, "%s", problem.text)
		}
		c.edits = append(c.edits, edits...)
	}
	return c, nil
}

// refine applies a file, if there is one. It is a workspace's, or with "" for that the user's own.
func (p *Policy) refine(path, workspace string) error {
	c, err := readConfig(path)
	if c == nil {
		return err
	}
	source, wasTrusted := Source{Path: path, Scope: "user", Trusted: true}, true
	if workspace != "" {
		source.Scope = "workspace"
		source.Trusted, wasTrusted = trustIn(workspace, c.content)
	}
	p.Sources = append(p.Sources, source)
	for _, e := range c.edits {
		if source.Trusted || !e.loosens(p) {
			e.apply(p)
		} else {
			p.Withheld = append(p.Withheld, Withheld{Key: e.key, Value: e.value.Text, Line: e.value.Line})
		}
	}
	if wasTrusted && !source.Trusted {
		p.closeGate(c)
	}
	if slices.ContainsFunc(p.Gates, func(g Gate) bool { return g.Checker == nil }) {
		return tomlfile.Errorf(path, 0, `[gate] has no checker; add one, like checker = ["scripts/check-secrets"]`)
	}
	return nil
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
