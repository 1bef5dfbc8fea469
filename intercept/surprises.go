package intercept

import (
	"path"
	"strings"

	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/surprise"
)

// A Loss is a file that was there before a command, and that it deleted or overwrote.
type Loss = surprise.Loss

// RecallSize is how much of a lost file a [Loss] recalls.
const RecallSize = surprise.MaxContent

// Surprises returns the losses that the command did not name, and that no ordinary edit or build explains.
func (a *Assessment) Surprises(losses []Loss) (found []Loss) {
	if len(a.request.Edits) > 0 {
		return nil
	}
	workspace := a.checker.facts.Workspace
	command := surprise.Command{Text: a.request.Command, Workspace: workspace, Effects: a.effects}
	// An agent may report the folder that the command ended in.
	for dir := path.Dir(a.request.Dir); place.LiesIn(dir, workspace) && strings.Contains(command.Text, "cd "); dir = path.Dir(dir) {
		command.Effects = append(command.Effects, a.checker.Assess(Request{Dir: dir, Command: command.Text}).effects...)
		if dir == "/" {
			break
		}
	}
	for _, i := range command.Among(losses) {
		found = append(found, losses[i])
	}
	return found
}
