package intercept

import (
	"path"
	"strings"

	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/surprise"
)

// A Loss is a file that was there before a command, and that it deleted or overwrote.
type Loss struct {
	Path    string // from the workspace root
	Deleted bool
	Size    int64
	// Recall returns up to [RecallSize] bytes of the content that was lost, and the command that had written it, if that is known.
	Recall func() (content []byte, madeBy string)
}

// RecallSize is how much of a lost file is looked at.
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
	converted := make([]surprise.Loss, len(losses))
	for i, loss := range losses {
		converted[i] = surprise.Loss(loss)
	}
	for _, i := range command.Among(converted) {
		found = append(found, losses[i])
	}
	return found
}
