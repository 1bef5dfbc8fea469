package program

import (
	"cmp"
	"path"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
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
func (g gitCall) configuredAlias() (expansion string) {
	home := g.Variable("HOME")
	if g.Workspace() == "" && !strings.HasPrefix(home, "/") {
		return ""
	}
	const mostFiles = 8
	files := []string{home + "/.config/git/config", home + "/.gitconfig", g.topLevel() + "/.git/config"}
	for i := 0; i < min(len(files), mostFiles); i++ {
		text, parsed := g.Disk().Read(g.Target(files[i])), gitconfig.New()
		if mark.IsOpaque(text) || !g.Spend(len(text)) || gitconfig.NewDecoder(strings.NewReader(text)).Decode(parsed) != nil {
			continue
		}
		if value := parsed.Section("alias").Option(g.Args[0]); value != "" {
			expansion = value
		}
		for _, included := range parsed.Section("include").OptionAll("path") {
			if rest, ok := strings.CutPrefix(included, "~/"); ok {
				included = path.Join(home, rest)
			}
			files = append(files, g.Disk().Resolve(path.Dir(files[i]), included, true))
		}
	}
	return expansion
}
