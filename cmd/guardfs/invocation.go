package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/journal"
	"guardfs/policy"
)

// An invocation is one call of a verb, placed in its workspace.
type invocation struct {
	*cli.Context
	out       *bufio.Writer
	dir       string // the working directory, or that of -C
	workspace string
	// adrift means that the working directory had been deleted.
	adrift bool
	// beneath is the mounted workspace whose real folder the caller is still in, if any.
	beneath string
	stdout  screenTraits // see screen
}

// action adapts a verb that takes at most maxArgs arguments, or with -1 any number.
func action(maxArgs int, verb func(*invocation) error) cli.ActionFunc {
	return placed(maxArgs, func(in *invocation) (err error) {
		if in.workspace, err = fusefs.Find(in.dir); err != nil {
			return err
		}
		return verb(in)
	})
}

// placed is action for a verb that finds its workspace itself.
func placed(maxArgs int, verb func(*invocation) error) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		if maxArgs >= 0 {
			if err := atMost(c, maxArgs); err != nil {
				return err
			}
		}
		in := &invocation{Context: c, out: c.App.Writer.(*bufio.Writer)}
		if in.dir, err = workingDir(); err != nil && !filepath.IsAbs(c.String("C")) {
			return err
		}
		if !c.IsSet("C") {
			in.beneath = fusefs.MountOverWorkingDir(in.dir)
		}
		_, lost := unix.Getwd()
		if in.adrift = lost != nil && !c.IsSet("C"); c.IsSet("C") {
			if in.dir, err = in.folder(c.String("C")); err != nil {
				return err
			}
		}
		// From here on this process holds no mount busy, and every path enters the mount afresh.
		if err := os.Chdir("/"); err != nil {
			return err
		}
		return verb(in)
	}
}

// workingDir also works in a folder that was just deleted, or whose mount has gone.
func workingDir() (string, error) {
	dir, err := unix.Getwd()
	if logical := os.Getenv("PWD"); err != nil && filepath.IsAbs(logical) {
		return realPath(filepath.Clean(logical)), nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell the current folder: %w; cd to the workspace, or pass -C DIR", err)
	}
	return dir, nil
}

// realPath resolves the symlinks in as much of path as can be reached.
func realPath(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if err == nil || path == "/" {
		return filepath.Join("/", real)
	}
	if target, err := os.Readlink(path); err == nil && !errors.Is(statError(path), unix.ELOOP) {
		if !filepath.IsAbs(target) {
			target = filepath.Join(realPath(filepath.Dir(path)), target)
		}
		return realPath(filepath.Clean(target))
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

func statError(path string) error {
	_, err := os.Stat(path)
	return err
}

func (in *invocation) absolute(arg string) string {
	if filepath.IsAbs(arg) {
		return filepath.Clean(arg)
	}
	return filepath.Join(in.dir, arg)
}

// folder resolves an argument that names an existing folder, or one in a stale mount.
func (in *invocation) folder(arg string) (string, error) {
	dir := realPath(in.absolute(arg))
	info, err := os.Stat(dir)
	if arg == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name one that exists", quote(arg))
	}
	return dir, nil
}

// inWorkspace returns an absolute path as one from the workspace root.
func (in *invocation) inWorkspace(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path+"/", in.workspace+"/")
	return strings.TrimSuffix(rest, "/"), ok
}

// paths resolves the verb's arguments.
func (in *invocation) paths(j journal.Journal) ([]string, error) {
	return in.resolvePaths(j, in.Args().Slice())
}

// resolvePaths returns paths from the workspace root. A path is taken as written if the
// journal knows it so, since a symlink may have taken a folder's place since.
func (in *invocation) resolvePaths(j journal.Journal, args []string) ([]string, error) {
	var paths []string
	for _, arg := range args {
		if arg == "" {
			return nil, errors.New("an empty argument names no path; write . for the current folder")
		}
		absolute := in.absolute(arg)
		path, inside := in.inWorkspace(absolute)
		if real, ok := in.inWorkspace(filepath.Join(realPath(filepath.Dir(absolute)), filepath.Base(absolute))); ok && (real != path || !inside) {
			if known, _ := j.History(journal.HistoryQuery{Path: path, Below: true, Limit: 1}); !inside || len(known) == 0 {
				path, inside = real, true
			}
		} else if !inside && realPath(absolute) == in.workspace {
			path, inside = "", true
		}
		if !inside {
			return nil, fmt.Errorf("%s is outside the workspace %s; use -C to name another", quote(arg), quote(in.workspace))
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// withJournal opens the workspace's history for the length of use.
func (in *invocation) withJournal(options journal.Options, use func(journal.Journal) error) error {
	j, err := fusefs.Open(in.workspace, options, notify)
	if errors.Is(err, journal.ErrNoStore) {
		return fmt.Errorf("%w (%s); guardfs keeps only what happens under `guardfs run -- COMMAND` or `guardfs mount`; if that was in another folder, cd there", err, quote(in.workspace))
	}
	if err != nil {
		return err
	}
	_ = j.SettleHolds() // they stay as they are, and a full disk must not shut a person out
	err = use(j)
	if closeErr := j.Close(); err == nil {
		err = closeErr
	}
	return err
}

// policyOf returns the policy that holds: the frozen one under a mount, else that of the files.
func (in *invocation) policyOf(j journal.Journal) (*policy.Policy, error) {
	if client, mounted := j.(*fusefs.Client); mounted {
		return client.Status.Policy, nil
	}
	return policy.Load(in.workspace)
}

// personOnly refuses a verb inside a guarded session, this workspace's or another's.
func (in *invocation) personOnly() error {
	guarded := os.Getenv(fusefs.SessionVariable) != ""
	if !guarded {
		client, err := fusefs.Connect(in.workspace, notify)
		if errors.Is(err, fusefs.ErrNotMounted) {
			return nil
		}
		if err != nil {
			return err
		}
		defer client.Close()
		guarded = client.Status.Session != ""
	}
	if guarded {
		return fmt.Errorf("%s: %w", in.Command.Name, fusefs.ErrGuarded)
	}
	return nil
}

// again renders a guardfs command that works from where this one was called.
func (in *invocation) again(format string, args ...any) string {
	command := "guardfs "
	if in.IsSet("C") {
		command += "-C " + quote(in.String("C")) + " "
	}
	return command + fmt.Sprintf(format, args...)
}
