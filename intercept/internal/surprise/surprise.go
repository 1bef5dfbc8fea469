// Package surprise picks, from what a command destroyed, what its author would not expect.
// It only informs, after the fact, and never decides what is kept or stopped.
package surprise

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/program"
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

// Among returns the indexes of the losses that the command did not name, and that are not what it is run for.
func (c Command) Among(losses []Loss) (found []int) {
	words := map[string]bool{}
	for _, word := range strings.FieldsFunc(c.Text, func(c rune) bool { return strings.ContainsRune(" \t\r\n'\"`/\\;&|<>(){},=:", c) }) {
		words[word] = true
	}
	for i, loss := range losses {
		if !words[path.Base(loss.Path)] && !c.names(loss.Path) && !isProduct(loss) {
			found = append(found, i)
		}
	}
	return c.unusual(losses, found)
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
