package preserve

import (
	"os"
	"path"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/program"
	"guardfs/internal/disk"
	"guardfs/internal/git"
	"guardfs/policy"
)

// A repository is the one in which a git command discards changes.
type repository struct {
	*collector
	git.Runner
	git.Repository
	// moving means that the same command line has changed the repository by then, so that today's answers may not hold.
	moving  bool
	earlier []effect.Effect // its git commands so far
}

// onlyLooks are the subcommands that leave what a later one would drop as it is.
var onlyLooks = strings.Fields("status diff log show rev-parse ls-files branch remote describe grep config clean")

func (c *collector) discard(e effect.Effect, earlier []effect.Effect) error {
	if place.IsPattern(e.Path) {
		// Any repository below the literal part may be meant.
		c.file(effect.Effect{Kind: effect.Delete, Path: e.Path, Recursive: true})
		return nil
	}
	if _, err := os.Stat(e.Path); err != nil || !place.LiesIn(e.Path, c.workspace) && !place.LiesIn(e.Git.Tree, c.workspace) {
		return nil // it is made by the command, or expendable
	}
	r := repository{collector: c, Runner: git.Asking(e.Path)}
	if e.Git.Dir != "" {
		r.Options = append(r.Options, "--git-dir="+e.Git.Dir)
	}
	if e.Git.Tree != "" {
		r.Options = append(r.Options, "--work-tree="+e.Git.Tree)
	}
	for _, before := range earlier {
		if before.Kind != effect.Run || program.Name(before.Args[0]) != "git" || before.Part == e.Part {
			continue
		}
		if slices.Contains(before.Args, "init") {
			c.add(e.Path, policy.Target{Tree: true})
			return nil
		}
		r.earlier = append(r.earlier, before)
		r.moving = r.moving || len(before.Args) < 2 || !slices.Contains(onlyLooks, before.Args[1])
	}
	var err error
	if r.Repository, err = r.Locate(); err != nil {
		return err
	}
	r.reindexed()
	switch e.Git.Loses {
	case effect.Untracked:
		return r.clean(e.Git)
	case effect.History:
		return r.history(e.Git.Args)
	default:
		return r.changes(e.Git.Args)
	}
}

// gitMove adds both ends of a `git mv`, or undoing the rest of the command line could remove a file's only name.
func (c *collector) gitMove(e effect.Effect) error {
	line := gitLine(e)
	r := repository{collector: c, Runner: git.Asking(e.Path)}
	for _, dir := range line.Values("-C") {
		r.Dir = disk.Absolute(r.Dir, dir)
	}
	if len(line.Operands) < 3 || !place.LiesIn(r.Dir, c.workspace) {
		return nil
	}
	var err error
	if r.Repository, err = r.Locate(); err != nil {
		return nil // git will move nothing here
	}
	last := len(line.Operands) - 1
	for _, source := range line.Operands[1:last] {
		to := disk.Absolute(r.Dir, line.Operands[last])
		if info, err := os.Stat(to); err == nil && info.IsDir() {
			to = path.Join(to, path.Base(source))
		}
		for _, end := range []string{disk.Absolute(r.Dir, source), to} {
			if !mark.In(end) {
				c.file(effect.Effect{Kind: effect.Overwrite, Path: end})
			}
		}
	}
	return r.index(false)
}

// reindexed adds what earlier commands add to the index or take out of it, and so put at risk.
func (r repository) reindexed() {
	for _, before := range r.earlier {
		line := options.Parse(before.Args[1:], "-C -c")
		if verb := line.Operand(0); verb != "rm" && (verb != "add" || !line.Abbreviates("-f --force")) {
			continue
		}
		for _, operand := range line.AfterOr(1, ".") {
			if operand != "" {
				r.file(effect.Effect{Kind: effect.Overwrite, Path: path.Join(before.Path, operand)})
			}
		}
	}
}

// listFiles runs `git ls-files`, whose paths are then from the top of the work tree.
func (r repository) listFiles(args ...string) ([]string, error) {
	return r.Names("", append([]string{"ls-files", "-z", "--full-name"}, args...)...)
}

func (r repository) addAll(dir string, names ...string) {
	for _, name := range names {
		r.add(path.Join(dir, name), policy.Target{Tree: true})
	}
}

func (r repository) history(args []string) error {
	switch args[0] {
	case "stash":
		r.addAll(r.CommonDir, "refs/stash", "logs/refs/stash", "packed-refs", "reftable")
		if err := r.stashed(); err != nil {
			return err
		}
	case "worktree":
		r.addAll(r.CommonDir, "worktrees")
	case "gc", "prune":
		r.addAll(r.CommonDir, ".")
	case "filter-branch", "filter-repo":
		r.addAll(r.CommonDir, ".")
		names, err := r.listFiles(":/")
		r.addAll(r.Top, names...)
		return err
	default:
		r.addAll(r.CommonDir, "refs", "logs", "packed-refs", "reftable", "config")
		r.addAll(r.GitDir, "HEAD")
	}
	// The refs that are held may include one that another command of the line moves.
	if slices.ContainsFunc(r.effects, func(e effect.Effect) bool { return mayMoveHead(gitLine(e).Operand(0)) }) {
		return r.index(false)
	}
	return nil
}

// stashed adds what an earlier `git stash` of the same command line takes out of the work tree.
func (r repository) stashed() error {
	for _, before := range r.earlier {
		line := options.Parse(before.Args[1:], "-C -c -m --message")
		if line.Operand(0) != "stash" {
			continue
		}
		r.addAll(r.GitDir, "index")
		if _, err := r.differing(nil, nil); err != nil {
			return err
		}
		if line.Abbreviates("-u -a --include-untracked --all") {
			args := []string{"--others", "--directory"}
			if !line.Abbreviates("-a --all") {
				args = append(args, "--exclude-standard")
			}
			names, err := r.listFiles(append(args, ":/")...)
			if r.addAll(r.Top, names...); err != nil {
				return err
			}
		}
	}
	return nil
}
