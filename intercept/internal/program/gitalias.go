package program

import (
	"cmp"
	"io/fs"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	gitfiles "guardfs/internal/git"
)

// gitsOwn are the everyday subcommands, which no alias can replace. For the rest, the configuration is read.
const gitsOwn = "add am apply bisect blame branch cat-file checkout cherry-pick clean clone commit config describe diff fetch gc grep " +
	"init log ls-files ls-remote ls-tree merge merge-base mv pull push rebase reflog remote reset restore rev-list rev-parse revert rm shortlog show " +
	"stash status submodule switch tag update-ref worktree"

// alias returns what the subcommand stands for, or "". given is what the command line sets it to.
func (g gitCall) alias(given string) string {
	if options.Listed(gitsOwn, g.Args[0]) {
		return ""
	}
	return cmp.Or(given, g.configuredAlias())
}

// configuredAlias returns what the user's or the repository's configuration makes of the subcommand, or "".
func (g gitCall) configuredAlias() string {
	home := g.Variable("HOME")
	if g.Workspace() == "" && !strings.HasPrefix(home, "/") {
		return ""
	}
	return gitfiles.Alias(g.Args[0], home, g.topLevel(), func(file string) ([]byte, error) {
		content := g.Disk().Read(g.Target(file))
		if mark.IsOpaque(content) || !g.Spend(len(content)) {
			return nil, fs.ErrNotExist
		}
		return []byte(content), nil
	})
}
