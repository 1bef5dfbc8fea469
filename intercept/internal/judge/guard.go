package judge

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
)

// hookFiles are where agents register hooks, in a project or in the home folder.
var hookFiles = strings.Fields(`.claude/settings.json .claude/settings.local.json .codex/hooks.json .gemini/settings.json
	.cursor/hooks.json .github/hooks/guardfs.json .copilot/hooks/guardfs.json .opencode/plugins/guardfs.js
	.config/opencode/plugins/guardfs.js .dsh/cordis.patch.yml .dsh/guardfs-dsh.mjs`)

func (j *Judge) changesConfiguration(e effect.Effect) bool {
	if e.Kind == effect.Attributes && e.Recursive {
		return false // as on the whole workspace
	}
	own := func(file string) bool { return j.hits(e, file) && (place.Within(e.Path, file) || j.Disk.Exists(file)) }
	if slices.ContainsFunc(j.Configuration, own) {
		return true
	}
	if !strings.Contains(e.Path, "/.") {
		return false
	}
	for _, base := range []string{j.Workspace, j.Home} {
		for _, name := range hookFiles {
			file := base + "/" + name
			if base == "" || !j.hits(e, file) {
				continue
			}
			// The settings of an agent that is not paired with guardfs are a file like any other.
			content := j.Disk.Read(j.Disk.Resolve("/", file, true))
			disables := strings.Contains(e.Text, "disableAllHooks") || strings.Contains(e.Text, "hooksConfig") || !j.Disk.Exists(file) && mark.IsOpaque(e.Text)
			if strings.Contains(content, "guardfs") || e.Path == file && disables {
				return true
			}
		}
	}
	return false
}
