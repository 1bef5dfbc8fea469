package policy

import "guardfs/policy/internal/pattern"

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

// Lists reports whether path or an ancestor matches Regenerable, whatever git says of it.
func (p *Policy) Lists(path string) bool {
	return pattern.AnyCovers(p.Regenerable, path)
}
