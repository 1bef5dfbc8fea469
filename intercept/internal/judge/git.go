package judge

import (
	"cmp"
	"path"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/internal/git"
	"guardfs/internal/text"
)

// discard judges a git command that discards changes, by where the work tree and the git folder lie.
func (j *Judge) discard(e effect.Effect) Finding {
	if e.Git.Loses == effect.Leftovers {
		if e.Site == effect.Local && place.LiesIn(e.Path, j.Workspace) {
			return Finding{Weight: Recoverable}
		}
		return Finding{}
	}
	if e.Site != effect.Local {
		if e.Site == effect.Throwaway || place.IsTemporary(e.Path) {
			return Finding{}
		}
		return j.discardOutside(e.Path)
	}
	tree, gitDir := j.repositoryOf(e.Path)
	if e.Git.Dir != "" {
		tree, gitDir = e.Path, e.Git.Dir
	}
	if tree = cmp.Or(e.Git.Tree, tree); mark.StartsOpaque(tree) || mark.StartsOpaque(gitDir) {
		return j.raise(ruleUnknownTarget)
	}
	ours := place.LiesIn(tree, j.Workspace) || j.Workspace != "" && place.LiesIn(j.Workspace, tree)
	takesMarker := e.Path == j.Workspace && e.Git.Loses == effect.Untracked && takesRepositories(e.Git.Args)
	expendable := func(dir string) bool { return j.Disk.IsFresh(dir) || j.isDisposable(dir+"/x") }
	switch {
	case !ours && expendable(tree) && expendable(gitDir) && !place.LiesIn(gitDir, j.Workspace):
		return Finding{}
	case !place.LiesIn(tree, j.Workspace) && (ours || !expendable(tree)):
		return j.discardOutside(tree)
	case !place.LiesIn(gitDir, j.Workspace):
		return j.discardOutside(gitDir)
	case takesMarker && j.hasStoreInside():
		return j.raise(ruleStore)
	case takesMarker && j.annexed:
		return j.takesAnnex()
	case j.reachesUnguarded(effect.Effect{Path: e.Path, Recursive: e.Git.Loses == effect.Untracked}):
		return j.raise(ruleMountedInside)
	}
	return Finding{Weight: Recoverable}
}

// discardOutside names the folder, which need not be the one that git runs in.
func (j *Judge) discardOutside(folder string) Finding {
	finding := j.raise(ruleDiscardOutside)
	if finding.Rule != nil && !mark.In(folder) {
		named := *finding.Rule
		named.Reason = "it discards changes in " + text.OneLine(folder) + ", which guardfs does not guard"
		finding.Rule = &named
	}
	return finding
}

// takesRepositories reports whether a git clean is forced twice, which a store inside the workspace does not survive.
func takesRepositories(args []string) bool {
	line := options.Parse(args[1:], "-e --exclude")
	return len(line.Values("-f --force")) > 1 && (len(line.Operands) == 0 || line.Operand(0) == ".")
}

// repositoryOf finds the repository that holds a folder. With none, the folder is taken to be one.
func (j *Judge) repositoryOf(dir string) (tree, gitDir string) {
	for tree = dir; tree != "/" && len(tree) < 4096; tree = path.Dir(tree) {
		gitDir = j.Disk.Resolve(tree, ".git", true)
		if j.Disk.IsDir(gitDir) {
			return tree, gitDir
		}
		if !j.Disk.Exists(gitDir) {
			continue
		}
		if link, ok := git.LinkTarget(j.Disk.Read(gitDir)); ok {
			gitDir = j.Disk.Resolve(tree, link, true)
		}
		return tree, gitDir
	}
	return dir, dir + "/.git"
}
