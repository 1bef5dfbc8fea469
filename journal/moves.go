package journal

import (
	"strings"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// Vacated returns the paths that the change moved something away from. Git's locks are nobody's work, and do not count.
func (c *Change) Vacated() []string {
	switch {
	case c.Op == OpExchange:
		return []string{c.From, c.Path}
	case c.Op == OpRename && !policy.IsGitLock(c.From):
		return []string{c.From}
	}
	return nil
}

// Carries returns where the change took what was at path, if it moved that or a folder above it.
func (c *Change) Carries(path string) (onward string, moved bool) {
	switch {
	case (c.Op == OpRename || c.Op == OpExchange) && disk.Within(path, c.From):
		return c.Path + strings.TrimPrefix(path, c.From), true
	case c.Op == OpExchange && disk.Within(path, c.Path):
		return c.From + strings.TrimPrefix(path, c.Path), true
	}
	return path, false
}

// Brings returns where the change took from what it left at path, if it moved that or a folder above it.
func (c *Change) Brings(path string) (origin string, moved bool) {
	return (&Change{Op: c.Op, From: c.Path, Path: c.From}).Carries(path)
}
