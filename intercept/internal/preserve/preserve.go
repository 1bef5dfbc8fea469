// Package preserve works out which files a command's effects may destroy, so that they can be kept first.
//
// Where it cannot be exact, it names too many: a copy that was not needed is dropped afterwards.
package preserve

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

type collector struct {
	workspace string
	effects   []effect.Effect
	targets   []policy.Target
	seen      map[policy.Target]bool
	visited   int
}

// Targets returns the paths of the workspace that are at risk. zoneOf takes a path from its root.
func Targets(effects []effect.Effect, workspace string, zoneOf func(string) policy.Zone) ([]policy.Target, error) {
	c := &collector{workspace: workspace, effects: effects, seen: map[policy.Target]bool{}}
	asked := map[string]bool{}
	for i, e := range effects {
		var err error
		switch {
		case e.Kind == effect.Discard:
			if question := fmt.Sprintf("%q %#v", e.Path, *e.Git); !asked[question] {
				asked[question] = true
				err = c.discard(e, effects[:i])
			}
		case gitLine(e).Operand(0) == "mv":
			err = c.gitMove(e)
		case e.Fresh || !strings.HasPrefix(e.Path, "/"):
		case e.Kind == effect.Delete || e.Kind == effect.Overwrite || e.Kind == effect.Attributes && e.Recursive,
			e.Kind == effect.Move && (c.putsAtRisk(e, effects[i+1:], zoneOf) || c.carriesTarget(e)):
			c.file(e)
		}
		if c.visited > maxVisits {
			return nil, fmt.Errorf("its patterns range over more than %d files", maxVisits)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.targets, nil
}

// putsAtRisk reports whether what a move carries is at risk: it goes where it may not be kept, or a later effect may destroy it.
func (c *collector) putsAtRisk(move effect.Effect, later []effect.Effect, zoneOf func(string) policy.Zone) bool {
	if !place.LiesIn(move.Text, c.workspace) || zoneOf(place.Relative(move.Text, c.workspace)).Tree != "" {
		return true
	}
	const most = 64 // beyond which the search would cost more than the copy
	return len(later) > most || slices.ContainsFunc(later, func(e effect.Effect) bool {
		switch {
		case e.Kind == effect.Discard:
			return true
		case e.Kind != effect.Delete && e.Kind != effect.Overwrite && e.Kind != effect.Move || !strings.HasPrefix(e.Path, "/"):
			return false
		case e.Kind == effect.Overwrite && e.Part == move.Part && e.Path == move.Text:
			return exists(e.Path) || place.IsPattern(e.Path) // the move's own arrival, which undo must take back if it replaces something
		}
		return mark.In(e.Path) || place.IsPattern(move.Text) || place.Relate(e.Path, move.Text) != place.Apart
	})
}

// carriesTarget reports whether the command also destroys something in a folder that it moves. A copy of that alone would come back without the rest.
func (c *collector) carriesTarget(move effect.Effect) bool {
	return !place.IsPattern(move.Path) && slices.ContainsFunc(c.effects, func(e effect.Effect) bool {
		destroys := (e.Kind == effect.Delete || e.Kind == effect.Overwrite) && !e.Fresh && strings.HasPrefix(e.Path, "/")
		return destroys && place.Relate(e.Path, move.Path) == place.Inside
	})
}

func (c *collector) file(e effect.Effect) {
	if !place.IsPattern(e.Path) && place.Relate(e.Path, c.workspace) == place.Apart {
		return
	}
	writes := e.Kind == effect.Overwrite
	target := policy.Target{
		Tree: e.Recursive || writes, AttrsOnly: e.Kind == effect.Attributes, Goes: e.Kind == effect.Delete || e.Kind == effect.Move,
		Sure: !writes && !place.IsPattern(e.Path), Vague: place.IsPattern(e.Path),
	}
	patterns := []string{e.Path}
	if mark.IsOpaque(e.Path) && !writes {
		patterns = append(patterns, path.Clean(mark.Fill(e.Path, "")))
	}
	for _, pattern := range patterns {
		walk := expansion{collector: c, skipsGit: writes, found: func(file string, tree bool) {
			target := target
			target.Tree = target.Tree || tree
			c.add(file, target)
			if real, err := filepath.EvalSymlinks(file); err == nil && writes {
				c.add(real, target)
			}
		}}
		walk.expand("/", strings.Split(pattern[1:], "/"))
	}
}

// add takes an absolute path. One that leads out of the workspace is the classifier's business.
func (c *collector) add(file string, target policy.Target) {
	if dir, err := filepath.EvalSymlinks(path.Dir(file)); err == nil {
		file = path.Join(dir, path.Base(file))
	}
	if !place.LiesIn(file, c.workspace) {
		return
	}
	if target.Path = place.Relative(file, c.workspace); !c.seen[target] {
		c.seen[target], c.targets = true, append(c.targets, target)
		if !target.AttrsOnly {
			c.addLogs(file)
		}
	}
}

// addLogs adds the logs of a database, which whoever opens it next moves into it or throws away.
func (c *collector) addLogs(file string) {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || !policy.MayBeDatabase(info.Size()) {
		return
	}
	for _, log := range policy.DatabaseParts(file)[1:] {
		if info, err := os.Lstat(log); err == nil && info.Mode().IsRegular() {
			c.add(log, policy.Target{})
		}
	}
}

// Moves returns the moves within the workspace that put nothing at risk, so that a record is all they need.
// copied says whether the command's other moves are among its [Targets]. If not, undoing these alone would be half the work.
func Moves(effects []effect.Effect, workspace string, zoneOf func(string) policy.Zone, copied bool) (moves []policy.Move) {
	c := &collector{workspace: workspace}
	isPlain := func(file string) bool {
		return strings.HasPrefix(file, "/") && !place.IsPattern(file) && place.LiesIn(file, workspace)
	}
	for i, e := range effects {
		switch {
		case e.Kind != effect.Move || e.Fresh:
		case isPlain(e.Path) && isPlain(e.Text) && !c.putsAtRisk(e, effects[i+1:], zoneOf):
			moves = append(moves, policy.Move{From: place.Relative(e.Path, workspace), To: place.Relative(e.Text, workspace)})
		case !copied:
			return nil
		}
	}
	return moves
}
