package policy

import (
	"path"

	"guardfs/internal/disk"
	"guardfs/policy/internal/pattern"
)

// A Zone is what the folders above a path make of it. The zero value is that of the workspace's root.
type Zone struct {
	// Tree is the regenerable tree that the path lies in, if any.
	Tree string
	// Listed means that the person has named the tree, so that nothing in it need be kept.
	// Any other is a guess, and only expires first.
	Listed bool
}

// Enter returns the zone inside dir, a folder of this zone.
func (z Zone) Enter(dir string, kind Folder) Zone {
	switch {
	case kind == Repository:
		return Zone{}
	case kind == Listed && !z.Listed:
		return Zone{Tree: dir, Listed: true}
	case kind == Cache && z.Tree == "":
		return Zone{Tree: dir}
	}
	return z
}

// Of returns the zone of a path whose folder, or which itself, has this zone. Nothing that the policy keeps
// is regenerable, nor a .git that is about to be made.
func (z Zone) Of(p *Policy, file string) Zone {
	if z.Tree == "" || p.Keeps(file) || path.Base(file) == ".git" {
		return Zone{}
	}
	return z
}

// A Classifier says which paths are regenerable. It judges each folder once, so it serves
// one look at the workspace, by one goroutine.
type Classifier struct {
	trees   *Trees
	policy  *Policy
	folders map[string]judged
}

type judged struct {
	Zone
	kind Folder
}

// Classifier returns one that has judged nothing yet.
func (t *Trees) Classifier(p *Policy) Classifier {
	return Classifier{t, p, map[string]judged{"": {}}}
}

// Classify returns the zone of a path. dir is the innermost folder that exists on the way there, which may be the path itself.
func (c Classifier) Classify(file, dir string) Zone { return c.folder(dir).Of(c.policy, file) }

func (c Classifier) folder(dir string) judged {
	folder, known := c.folders[dir]
	if !known {
		parent, _ := disk.Split(dir)
		above := c.folder(parent)
		folder.kind = c.trees.Judge(c.policy, above.kind, dir)
		folder.Zone = above.Enter(dir, folder.kind)
		c.folders[dir] = folder
	}
	return folder
}

// Lists reports whether path or an ancestor matches Regenerable, whatever git says of it.
func (p *Policy) Lists(path string) bool {
	return pattern.AnyCovers(p.Regenerable, path)
}
