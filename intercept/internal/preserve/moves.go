package preserve

import (
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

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
