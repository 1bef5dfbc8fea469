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

// index adds the index with all that it is read against. Put back alone, it would stage the reverse of
// whatever the command line does to HEAD. unknown means that it goes to a commit that cannot be named today.
func (r repository) index(unknown bool) error {
	r.addAll(r.GitDir, "index", "HEAD", "reftable")
	r.addAll(r.GitDir, policy.GitUnderWay...)
	r.addAll(r.CommonDir, "reftable")
	branch, detached := r.Line("symbolic-ref", "--quiet", "HEAD")
	if detached == nil {
		r.addAll(r.CommonDir, branch)
	}
	if detached != nil || r.moving { // it may be on any by then
		r.addAll(r.CommonDir, "refs/heads")
	}
	trees, fetches := r.checkedOut()
	if len(trees) > 0 {
		if _, err := r.differing(trees, nil); err != nil {
			return err
		}
	}
	if unknown || fetches {
		return r.allIfFew()
	}
	return nil
}

// allIfFew adds every tracked file. Git has them too, so they are not worth a long wait.
func (r repository) allIfFew() error {
	const mostFiles, mostBytes = 2000, 32 << 20
	names, err := r.listFiles(":/")
	if err != nil || len(names) > mostFiles {
		return err
	}
	var bytes int64
	for _, name := range names {
		if info, err := os.Lstat(path.Join(r.Top, name)); err == nil {
			bytes += info.Size()
		}
	}
	if bytes <= mostBytes {
		for _, name := range names {
			r.add(path.Join(r.Top, name), policy.Target{}) // not all that is in a submodule
		}
	}
	return nil
}

// gitLine is empty unless the effect runs git.
func gitLine(e effect.Effect) (line options.Line) {
	if e.Kind == effect.Run && program.Name(e.Args[0]) == "git" {
		line = options.Parse(e.Args[1:], "-C -c -m -b -B")
	}
	return line
}

func mayMoveHead(verb string) bool {
	return options.Listed("checkout switch merge rebase cherry-pick pull commit reset revert am", verb)
}

// checkedOut returns the trees whose files the command line may check out, and whether it may first fetch one.
func (r repository) checkedOut() (trees []string, fetches bool) {
	var words []string
	fetched := false
	for _, e := range r.effects {
		line := gitLine(e)
		switch verb := line.Operand(0); verb {
		case "fetch":
			fetched = true
		case "pull":
			fetches = true
		case "checkout", "switch", "merge", "rebase", "cherry-pick":
			if verb == "rebase" {
				words = append(words, "ORIG_HEAD") // where --abort leads
			} else if verb == "checkout" && (line.Dashes >= 0 || len(line.Operands) > 2) {
				continue
			}
			words, fetches = append(words, line.After(1)...), fetches || fetched
		}
	}
	for _, word := range words {
		if word == "-" {
			word = "@{-1}"
		}
		if tree, err := r.treeOf(word, word == "."); err == nil {
			trees = append(trees, tree)
		}
	}
	return trees, fetches
}
