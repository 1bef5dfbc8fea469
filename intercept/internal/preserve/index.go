package preserve

import (
	"os"
	"path"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/program"
	"guardfs/policy"
)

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
