package render

import (
	"fmt"

	"guardfs/internal/text"
	"guardfs/policy"
)

// A Place is where the reader stands. Both folders are absolute.
type Place struct {
	Dir, Workspace string
	// Named is the folder as -C gave it, if it did.
	Named string
}

// Again renders a guardfs command that works from where this one was called.
func (p Place) Again(format string, args ...any) string {
	return "guardfs " + text.Either(p.Named != "", "-C "+text.Quote(p.Named)+" ", "") + fmt.Sprintf(format, args...)
}

// Path renders a workspace path as it would be typed from the working directory.
func (p Place) Path(path string) string { return text.Path(p.Dir, p.Workspace, path) }

// PastFolder is where a mount has the workspace as it was at each point.
const PastFolder = policy.StoreName + "/at"

// Past renders the folder in which a mount shows the workspace as it was at a point.
func (p Place) Past(point string) string {
	return p.Path(PastFolder + "/" + point + "/")
}
