package preserve

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/internal/git"
	"guardfs/policy"
)

// clean has git itself say what would go. Only known flags are passed on, so that the dry run stays one.
func (r repository) clean(git *effect.Git) error {
	line := options.Parse(git.Args[1:], "-e --exclude")
	// With other settings or another .gitignore, anything untracked may go.
	widest := git.Configured || slices.ContainsFunc(r.effects, func(e effect.Effect) bool {
		return e.Kind != effect.Run && (path.Base(e.Path) == ".gitignore" || strings.HasSuffix(e.Path, "/info/exclude"))
	})
	if r.moving && !widest {
		// An earlier command may put an edited .gitignore back, or bring another branch's.
		edited, err := r.Names("", "diff-index", "-z", "--name-only", "HEAD", "--", ":/*.gitignore")
		widest = err != nil || len(edited) > 0
	}
	args := []string{"clean", "--dry-run"}
	for _, option := range line.Options {
		switch {
		case option.Is("-q --quiet"):
		case option.Is("-d -f --force"):
			args = append(args, option.Name)
		case option.Is("-x -X"):
			if !widest {
				args = append(args, option.Name)
			}
		case option.Is("-e --exclude") && !mark.In(option.Value):
			if !widest || !line.Has("-X") {
				args = append(args, "--exclude="+option.Value)
			}
		default:
			return fmt.Errorf("what `git clean %s` takes cannot be told beforehand", mark.Show(option.Name))
		}
	}
	if widest {
		args = append(args, "-x")
	}
	if slices.ContainsFunc(line.Operands, mark.In) {
		return errors.New("the paths of this `git clean` cannot be told beforehand")
	}
	output, err := r.Output("", slices.Concat(args, []string{"--"}, line.Operands)...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(output) {
		name, removes := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "Would remove ")
		if strings.HasPrefix(name, `"`) {
			if name, err = strconv.Unquote(name); err != nil {
				return fmt.Errorf("git names a file in a way that cannot be read: %s", line)
			}
		}
		store, taken := path.Join(r.workspace, policy.StoreFolder), path.Join(r.Dir, name)
		if removes && !place.LiesIn(taken, path.Dir(store)) {
			r.add(taken, policy.Target{Tree: true, Sure: !widest})
		}
		// The marker alone may go. With clean.requireForce off, some versions of git count one -f as two.
		if removes && place.LiesIn(store, taken) {
			if _, err := os.Lstat(store); err == nil {
				return fmt.Errorf("%q, which this `git clean` would take (add `-e %[1]s`): %w", policy.StoreName, policy.ErrProtected)
			}
		}
	}
	if r.moving {
		_, err = r.differing(nil, nil)
	}
	return err
}

// changes covers the commands that put tracked files back.
func (r repository) changes(args []string) error {
	line := options.Parse(args[1:], "-s -b -B -c -C --source --orphan --pathspec-from-file")
	words := append(line.Values("-s --source"), line.Operands...)
	var revisions, pathspecs []string
	for i, word := range words {
		if word == "-" {
			word = "@{-1}"
		}
		operand := i - (len(words) - len(line.Operands))
		isPath := operand > 0 && args[0] != "read-tree" || operand == 0 && (line.Dashes == 0 || args[0] == "restore" || args[0] == "rm")
		if tree, err := r.treeOf(word, isPath); err == nil {
			revisions = append(revisions, tree)
		} else {
			pathspecs = append(pathspecs, word)
		}
	}
	switches := args[0] == "reset" || args[0] == "switch" || args[0] == "checkout" && line.Dashes < 0 && len(words) <= 1
	// A word that is no revision today may be one by then: a variable, or a branch that is yet to be made from a remote's.
	unknown := slices.ContainsFunc(words, mark.In) || switches && len(pathspecs) > 0 && pathspecs[0] != "." && !exists(path.Join(r.Dir, pathspecs[0]))
	if unknown || !slices.Contains([]string{"restore", "checkout", "rm"}, args[0]) || switches && len(revisions) > 0 {
		pathspecs = nil
	}
	anything, err := r.differing(revisions, pathspecs)
	if err != nil {
		return err
	}
	var more []string
	switch {
	case args[0] == "submodule":
		more, err = r.submodules()
	case args[0] == "rm":
		more, err = r.listFiles(append([]string{"--"}, pathspecs...)...)
	case unknown || r.moving:
		more, err = r.listFiles("--others", "--exclude-standard", ":/")
	}
	r.addAll(r.Top, more...)
	if err != nil || !anything && len(more) == 0 {
		return err
	}
	return r.index(unknown || switches && r.moving && len(words) > 0)
}

func (r repository) submodules() (names []string, err error) {
	const gitlink = "160000" // the mode of a submodule's entry
	entries, err := r.listFiles("--stage", ":/")
	for _, entry := range entries {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, gitlink) {
			names = append(names, name)
		}
	}
	return names, err
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

func (r repository) treeOf(word string, isPath bool) (string, error) {
	if isPath || mark.In(word) || strings.HasPrefix(word, "-") || strings.HasPrefix(word, ":") {
		return "", os.ErrNotExist
	}
	return r.Line("rev-parse", "--quiet", "--verify", word+"^{tree}")
}

// differing adds the files that are not as HEAD and the revisions have them, and reports whether there is one.
func (r repository) differing(revisions, pathspecs []string) (bool, error) {
	if len(pathspecs) == 0 {
		pathspecs = []string{":/"}
	}
	// Git does not look at a file that it was told to assume unchanged, and still overwrites it.
	entries, err := r.listFiles(append([]string{"-v", "--"}, pathspecs...)...)
	if err != nil {
		return false, err
	}
	head, noCommit := r.treeOf("HEAD", false)
	var names []string
	for _, entry := range entries {
		if noCommit != nil || entry[0] != 'H' && exists(path.Join(r.Top, entry[2:])) {
			names = append(names, entry[2:])
		}
	}
	if noCommit == nil && !slices.Contains(revisions, head) {
		revisions = append(revisions, head)
	}
	for _, revision := range revisions {
		differing, err := r.Names("", slices.Concat([]string{"diff-index", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", revision, "--"}, pathspecs)...)
		if err != nil {
			return false, err
		}
		names = append(names, differing...)
	}
	for _, name := range names {
		if err := r.tracked(path.Join(r.Top, name)); err != nil {
			return false, err
		}
	}
	return len(names) > 0, nil
}

// tracked adds a path that git will write, and whatever stands in its way.
func (r repository) tracked(file string) error {
	if exists(file + "/.git") {
		_, err := repository{collector: r.collector, Runner: git.Asking(file), Repository: git.Repository{Top: file}}.differing(nil, nil)
		return err
	}
	for dir := path.Dir(file); len(dir) > len(r.Top); dir = path.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
			file = dir
		}
	}
	r.add(file, policy.Target{Tree: true})
	return nil
}
