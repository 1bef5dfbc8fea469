// Package surprise picks, from what a command destroyed, what its author would not expect.
// It only informs, after the fact, and never decides what is kept or stopped.
package surprise

import (
	"bytes"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/program"
	"guardfs/internal/git"
)

// A Loss is a file that was there before a command, and that it deleted or overwrote.
type Loss struct {
	Path    string // from the workspace root
	Deleted bool
	Size    int64
	// Recall returns the start of the content that was lost, and the command that had written it, if that is known.
	Recall func() (content []byte, madeBy string)
}

// A Command is one that has run.
type Command struct {
	Text      string
	Workspace string
	Effects   []effect.Effect
}

// Among returns the losses that the command did not name, and that are not what it is run for.
func (c Command) Among(losses []Loss) []Loss {
	words := map[string]bool{}
	for _, word := range strings.FieldsFunc(c.Text, func(c rune) bool { return strings.ContainsRune(" \t\r\n'\"`/\\;&|<>(){},=:", c) }) {
		words[word] = true
	}
	return c.unusual(slices.DeleteFunc(slices.Clone(losses), func(loss Loss) bool {
		return words[path.Base(loss.Path)] || c.names(loss.Path) || isProduct(loss)
	}))
}

// names reports whether the command line itself aims at the file, or at a folder that holds it.
func (c Command) names(file string) bool {
	const most = 256
	file = c.Workspace + "/" + file
	return slices.ContainsFunc(c.Effects[:min(len(c.Effects), most)], func(e effect.Effect) bool {
		if e.Script != "" || !strings.HasPrefix(e.Path, "/") || e.Kind != effect.Delete && e.Kind != effect.Overwrite && e.Kind != effect.Move {
			return false
		}
		dir, name, searched := strings.Cut(e.Path, "/"+mark.Some)
		switch {
		case searched && name == "":
			return e.Kind == effect.Overwrite && e.Expected // an edit of whatever a search finds
		case searched:
			return place.LiesIn(file, dir) && slices.ContainsFunc(strings.Split(file[len(dir):], "/"), func(part string) bool {
				return part != "" && place.Glob(mark.AsGlob(name[1:]), part)
			})
		}
		return place.LiesIn(file, e.Path) || !mark.IsOpaque(e.Path) && place.Covers(e.Path, file)
	})
}

// runs reports whether the command line starts a program whose arguments, joined by spaces, match.
func (c Command) runs(pattern string) bool {
	expression := regexp.MustCompile(pattern)
	return slices.ContainsFunc(c.Effects, func(e effect.Effect) bool {
		return e.Kind == effect.Run && expression.MatchString(program.Name(e.Args[0])+" "+strings.Join(e.Args[1:min(len(e.Args), 8)], " "))
	})
}

// MaxContent is how much of a file is compared with its version.
const MaxContent = 256 << 10

// examined bounds the files whose content is looked at. The rest go by their names.
const examined = 300

const (
	productEndings = ".o .a .so .dylib .dll .exe .gch .pyc .pyo .class .rlib .rmeta .beam .elc .tsbuildinfo .gcda .gcno .profraw .pid .lock .tmp .swp"
	// People also make files with these endings, so they count only if git ignores them.
	likelyEndings = ".obj .d .lo .la .jar .hi .map .aux .toc .log"
	productNames  = "package-lock.json pnpm-lock.yaml bun.lockb go.sum .coverage coverage.xml coverage.out cover.out lcov.info .eslintcache .DS_Store"
	outputFolders = "build dist out target bin obj coverage htmlcov node_modules __pycache__ .next .nuxt .svelte-kit .turbo .cache .parcel-cache .gradle .pytest_cache .mypy_cache .ruff_cache .tox .venv _build"

	// These commands are run in order to rewrite files that they do not name.
	rewriters = `fmt|format|lint|fix|prettier|black|isort|ruff|clang-tidy|generate|codegen|pre-commit|^patch |^git (\S+ )*(apply|am)\b|` +
		`^(npm|pnpm|yarn|bun|uv|poetry|cargo|go|bundle|composer|pip3?) (install|i|add|remove|rm|uninstall|update|upgrade|get|mod|version)\b`
	// These move between states that git itself keeps.
	switchers = `^git (\S+ )*(checkout|switch|pull|merge|rebase|stash|cherry-pick|revert|bisect|rm|mv|reset|restore|sparse-checkout)\b`
)

// isProduct goes by the name alone. Of what happens inside a repository's own folder, only its end is news.
func isProduct(loss Loss) bool {
	if inside := "/" + loss.Path; strings.Contains(inside, "/.git/") {
		return !loss.Deleted || !strings.HasSuffix(inside, "/.git/HEAD")
	}
	return options.Listed(productEndings, path.Ext(loss.Path)) || options.Listed(productNames, path.Base(loss.Path))
}

// unusual drops from the candidates what a build, a formatter or git does every day.
func (c Command) unusual(candidates []Loss) []Loss {
	if len(candidates) == 0 {
		return nil
	}
	repository := git.Asking(c.Workspace)
	var paths strings.Builder
	for _, loss := range candidates {
		paths.WriteString("./" + loss.Path + "\x00")
	}
	ignored := map[string]bool{}
	names, _ := repository.Names(paths.String(), "check-ignore", "-z", "--stdin") // without an answer, none is
	for _, name := range names {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	builds, rewrites := c.runs(`\b(build|compile|make|tsc|cmake|ninja|gradlew?|mvn)\b`), c.runs(rewriters)
	discards := slices.ContainsFunc(c.Effects, func(e effect.Effect) bool { return e.Kind == effect.Discard })
	switches := !discards && c.runs(switchers)
	looked := 0
	return slices.DeleteFunc(candidates, func(loss Loss) bool {
		inOutput := slices.ContainsFunc(strings.Split(path.Dir(loss.Path), "/"), func(dir string) bool { return options.Listed(outputFolders, dir) })
		if (inOutput || options.Listed(likelyEndings, path.Ext(loss.Path))) && (ignored[loss.Path] || builds && !loss.Deleted) {
			return true
		}
		if looked++; looked > examined {
			return switches || rewrites && !loss.Deleted
		}
		before, madeBy := loss.Recall()
		switch {
		case isProgram(before), switches && inRepository(repository, loss.Path, before):
			return true
		case loss.Deleted:
			return false
		}
		after, size := readStart(path.Join(c.Workspace, loss.Path))
		if size < loss.Size/2 {
			return false
		}
		surviving := survivors(before, after)
		return surviving == 1 && loss.Size <= MaxContent || rewrites && surviving >= 0.5 || madeBy == c.Text || builds && ignored[loss.Path]
	})
}

func isProgram(content []byte) bool {
	return slices.ContainsFunc([]string{"\x7fELF", "\xcf\xfa\xed\xfe", "!<arch>\n", "\x00asm"}, func(magic string) bool {
		return bytes.HasPrefix(content, []byte(magic))
	})
}

// inRepository reports whether git has this content. One that is too long to have been read whole is taken to be there.
func inRepository(repository git.Runner, file string, content []byte) bool {
	if len(content) >= MaxContent {
		return true
	}
	id, err := repository.Output(string(content), "hash-object", "--stdin", "--path="+file)
	if err == nil {
		_, err = repository.Line("cat-file", "-e", strings.TrimSpace(id))
	}
	return err == nil
}

func readStart(file string) (start []byte, size int64) {
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	opened, err := os.Open(file)
	if err != nil {
		return nil, 0
	}
	defer opened.Close()
	start, _ = io.ReadAll(io.LimitReader(opened, MaxContent))
	return start, info.Size()
}

// survivors is the share of the old words that the new content still has.
func survivors(before, after []byte) float64 {
	separates := func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }
	have := map[string]int{}
	for word := range bytes.FieldsFuncSeq(after, separates) {
		have[string(word)]++
	}
	total, kept := 0, 0
	for word := range bytes.FieldsFuncSeq(before, separates) {
		if total++; have[string(word)] > 0 {
			have[string(word)]--
			kept++
		}
	}
	if total == 0 {
		return 1
	}
	return float64(kept) / float64(total)
}
