package judge

import (
	"path"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

// harmsHistory reports whether an effect may reach a store: this workspace's or another's, inside its folder or on a shelf.
func (j *Judge) harmsHistory(e effect.Effect) bool {
	removes := e.Kind == effect.Delete || e.Kind == effect.Move
	if namesHistory(e.Path) || removes && j.hits(e, j.Workspace+"/"+policy.StoreName) {
		return true
	}
	// To unpack or copy into a folder above a shelf only adds to that, and to change modes in a workspace is everyday work.
	descends := removes || e.Kind == effect.Overwrite && e.Expected || e.Kind == effect.Attributes && !place.LiesIn(e.Path, j.Workspace)
	// A search with no name to go by may find anything.
	if root, searched := strings.CutSuffix(e.Path, "/"+mark.Some); searched {
		e.Path, e.Recursive = root+"/"+mark.All, true
	}
	return slices.ContainsFunc(j.Shelves(), func(shelf string) bool {
		return place.LiesIn(e.Path, shelf) || j.hits(e, shelf) && (descends || place.Relate(e.Path, shelf) == place.Inside) && j.Disk.Exists(shelf)
	})
}

// namesHistory goes by the names alone, and so also knows the stores of other users and on other disks.
func namesHistory(file string) bool {
	for name := range strings.SplitSeq(file, "/") {
		user, isShelf := strings.CutPrefix(name, policy.DiskShelfPrefix)
		if user, _, _ = strings.Cut(user, "-"); name == policy.StoreName || isShelf && strings.Trim(user, "0123456789*") == "" {
			return true
		}
	}
	return strings.Contains(file+"/", "/.local/state/guardfs/"+policy.StateShelf+"/")
}

// keepsFiles reports whether guardfs, with these arguments, may take something out of the workspace.
func keepsFiles(args []string) bool {
	line := options.Parse(args, "-C")
	return options.Listed("rm restore undo redo", line.Operand(0)) && !line.Has("--dry-run -h --help")
}

func (j *Judge) takesAnnex() Finding {
	finding := j.raise(ruleStore)
	if finding.Rule != nil {
		worded := *finding.Rule
		worded.Reason = "in a sandbox, what guardfs keeps waits in .guardfs until the call ends, and this would destroy it"
		worded.Instead = "Run the `git clean` in a call of its own."
		finding.Rule = &worded
	}
	return finding
}

func (j *Judge) hasStoreInside() bool {
	return !j.Mounted && j.Disk.Exists(path.Join(j.Workspace, policy.StoreFolder))
}
