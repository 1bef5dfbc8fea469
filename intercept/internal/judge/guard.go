package judge

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
)

func (j *Judge) changesConfiguration(e effect.Effect) bool {
	if e.Kind == effect.Attributes && e.Recursive {
		return false // as on the whole workspace
	}
	own := func(file string) bool { return j.hits(e, file) && (place.LiesIn(e.Path, file) || j.Disk.Exists(file)) }
	if slices.ContainsFunc(j.Configuration, own) {
		return true
	}
	for _, file := range j.HookFiles() {
		// Whether a whole home or project may go is for other rules to say.
		if !j.hits(e, file) || place.LiesIn(j.Home, e.Path) || place.LiesIn(j.Workspace, e.Path) || place.IsPattern(e.Path) && !strings.Contains(e.Path, "/.") {
			continue
		}
		// The settings of an agent that is not paired with guardfs are a file like any other.
		content := j.Disk.Read(j.Disk.Resolve("/", file, true))
		disables := strings.Contains(e.Text, "disableAllHooks") || strings.Contains(e.Text, "hooksConfig") || !j.Disk.Exists(file) && mark.IsOpaque(e.Text)
		if strings.Contains(content, "guardfs") || e.Path == file && disables {
			return true
		}
	}
	return false
}
