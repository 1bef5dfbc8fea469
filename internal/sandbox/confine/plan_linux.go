package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/git"
	"guardfs/policy"
)

// A Plan is what one command may change.
type Plan struct {
	// Granted lists the places outside the workspace, but for devices.
	Granted []string
	// Temp is the folder that was made to be the command's TMPDIR, if the usual one cannot be granted.
	Temp string
	// Env leads the command to the places that were made for it.
	Env map[string]string
	// Notes are for the person, one line each.
	Notes []string

	workspace string
	// precious holds the folders that no built-in place may contain.
	precious []string
	grants   []grant
}

type grant struct {
	path   string
	rights landlock.AccessFSSet
}

// Writing to these destroys nothing.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"}

// Survey plans for a command. It makes the places that are missing, since a right can only be given
// on what exists, and the command could not make them itself.
func Survey(workspace, store string, args []string, configured policy.Confinement) (*Plan, error) {
	p := &Plan{Env: map[string]string{}, workspace: workspace, precious: []string{workspace}, grants: []grant{{workspace, everything}}}
	for _, folder := range []string{locate("$HOME"), locate("$XDG_CONFIG_HOME/guardfs", "$HOME/.config/guardfs"), policy.StateFolder()} {
		if folder != "" {
			p.precious = append(p.precious, disk.Resolve(folder))
		}
	}
	if disk.Within(store, workspace) {
		store = "" // the mount hides it
	} else {
		p.precious = append(p.precious, store)
	}
	for _, device := range append(devices, streams()...) {
		if _, err := os.Stat(device); err == nil {
			p.grants = append(p.grants, grant{device, rewrite})
		}
	}
	for _, path := range configured.Writable {
		if err := p.grant(disk.Resolve(path), everything); err != nil {
			p.note("confine.writable: %v; it stays read-only until you create it and start again", err)
		} else if store != "" && disk.Within(store, disk.Resolve(path)) {
			p.note("confine.writable: %q holds the workspace's history, which the command can therefore change; name smaller folders in its place", path)
		}
	}
	if err := p.grantTemp(); err != nil {
		return nil, err
	}
	p.grantCaches()
	p.grantAgents(args, configured.Agents)
	p.noteOutsideRepository()
	return p, nil
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// grant takes a path that is free of symlinks.
func (p *Plan) grant(path string, rights landlock.AccessFSSet) error {
	if p.covers(path) || rights == 0 {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		rights &= rewrite
	}
	if rights != 0 {
		p.grants = append(p.grants, grant{path, rights})
	}
	if rights&rewrite != 0 {
		p.Granted = append(p.Granted, path)
	}
	return nil
}

// covers reports whether anything may already be done at a path.
func (p *Plan) covers(path string) bool {
	return slices.ContainsFunc(p.grants, func(g grant) bool { return g.rights == everything && disk.Within(path, g.path) })
}

// tooBroad reports whether granting a folder would give away the home folder, guardfs's own files or
// the projects beside the workspace.
func (p *Plan) tooBroad(folder string) bool {
	return !p.covers(folder) && slices.ContainsFunc(p.precious, func(precious string) bool { return disk.Within(precious, folder) })
}

// offer grants a built-in place, unless a variable or a symlink has made it too broad.
func (p *Plan) offer(path string, rights landlock.AccessFSSet, create func(string) error) {
	if path == "" {
		return
	}
	if path = disk.Resolve(path); p.tooBroad(path) {
		p.note("%q stays read-only, since it holds the home folder, the workspace or guardfs's own files; give that cache or state a folder of its own", path)
		return
	}
	// What cannot be made or reached, the command could not have used without confinement either.
	if create != nil && !p.covers(path) {
		_ = create(path)
	}
	_ = p.grant(path, rights)
}

func makeFolder(path string) error { return os.MkdirAll(path, 0o700) }

// makeFile returns a maker of a file that leaves an existing one alone.
func makeFile(content string) func(string) error {
	return func(path string) error {
		if err := makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.WriteString(content)
		return err
	}
}

func (p *Plan) grantTemp() error {
	usual := disk.Resolve(locate("$TMPDIR", "/tmp"))
	for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm", usual} {
		if folder = disk.Resolve(folder); !p.tooBroad(folder) {
			_ = p.grant(folder, everything) // not every system has each
		}
	}
	if !p.tooBroad(usual) {
		return nil
	}
	private, err := os.MkdirTemp(usual, "guardfs-")
	if err != nil {
		return fmt.Errorf("cannot make a private temp folder: %w; set TMPDIR to a folder that you can write in", err)
	}
	p.Temp, p.Env["TMPDIR"] = private, private
	return p.grant(private, everything)
}

// Committing in a linked worktree or a submodule writes to a repository that the mount does not keep.
// Whether to risk that is the person's choice.
func (p *Plan) noteOutsideRepository() {
	link, _ := disk.ReadRegular(filepath.Join(p.workspace, ".git"), 64<<20) // a clone may bring a link to a pipe or a device
	repository, linked := git.LinkTarget(string(link))
	if !linked {
		return
	}
	repository = disk.Absolute(p.workspace, repository)
	if parent := filepath.Dir(repository); filepath.Base(parent) == "worktrees" {
		repository = filepath.Dir(parent)
	}
	if repository = disk.Resolve(repository); !p.covers(repository) {
		p.note("git cannot commit here, since its repository is outside the workspace; to allow that, add %q to writable under [confine]", repository)
	}
}

// streams returns the files and terminals that the standard streams already write to, so that
// opening /dev/stderr works wherever it leads. Pipes and sockets need no right.
func streams() (paths []string) {
	for fd := range 3 {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if target, _ := disk.PathOf(fd); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY && filepath.IsAbs(target) {
			paths = append(paths, target)
		}
	}
	return paths
}

// locate expands the first choice that comes to an absolute path, or returns "". A choice may start
// with a variable, and is passed over if that is unset.
func locate(choices ...string) string {
	for _, choice := range choices {
		root, rest, _ := strings.Cut(choice, "/")
		if variable, ok := strings.CutPrefix(root, "$"); !ok {
			return choice
		} else if root = os.Getenv(variable); variable == "GOPATH" {
			root, _, _ = strings.Cut(root, ":") // a list, of which Go writes to the first
		}
		if filepath.IsAbs(root) {
			return filepath.Join(root, rest)
		}
	}
	return ""
}
