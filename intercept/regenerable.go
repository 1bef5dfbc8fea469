package intercept

import (
	"io/fs"
	"path"
	"sync"

	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

// zoneOf returns a function that says which regenerable tree a path of the workspace is in.
func zoneOf(env Environment, files place.Files) func(string) policy.Zone {
	trees := sync.OnceValue(func() *policy.Trees { return policy.NewTrees(env.Workspace, workspaceFiles{env.Workspace, files}) })
	return func(file string) (zone policy.Zone) {
		if files == nil || env.Policy.Keeps(file) {
			return zone
		}
		kind := policy.Ordinary
		for end := 1; end <= min(len(file), 4096); end++ {
			if end < len(file) && file[end] != '/' {
				continue
			}
			dir := file[:end]
			if info, err := files.Lstat(path.Join(env.Workspace, dir)); err != nil || !info.IsDir() {
				break
			}
			kind = trees().Judge(env.Policy, kind, dir)
			zone = zone.Enter(dir, kind)
		}
		return zone
	}
}

// workspaceFiles is a [policy.Files].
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
