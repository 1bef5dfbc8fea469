package intercept

import (
	"io/fs"
	"path"
	"strings"
	"sync"

	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

// zoneOf returns a function that says which regenerable tree a path of the workspace is in.
func zoneOf(env Environment, files place.Files) func(string) policy.Zone {
	trees := sync.OnceValue(func() *policy.Trees { return policy.NewTrees(env.Workspace, workspaceFiles{env.Workspace, files}) })
	return func(file string) policy.Zone {
		dir := ""
		for name := range strings.SplitSeq(file, "/") {
			next := path.Join(dir, name)
			if files == nil || len(next) > 4096 {
				break
			}
			if info, err := files.Lstat(path.Join(env.Workspace, next)); err != nil || !info.IsDir() {
				break
			}
			dir = next
		}
		if dir == "" {
			return policy.Zone{} // which spares reading git's configuration
		}
		return trees().Classifier(env.Policy).Classify(file, dir)
	}
}

// workspaceFiles is what [policy.NewTrees] reads.
type workspaceFiles struct {
	workspace string
	files     place.Files
}

func (w workspaceFiles) Lstat(file string) (fs.FileInfo, error) {
	return w.files.Lstat(path.Join(w.workspace, file))
}

func (w workspaceFiles) ReadFile(file string) ([]byte, error) {
	const largestIndex = 256 << 20
	return w.files.ReadFile(path.Join(w.workspace, file), largestIndex)
}
