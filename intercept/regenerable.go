package intercept

import (
	"io/fs"
	"path"
	"sync"

	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

// regenerable returns a function that says whether a path of the workspace is in a regenerable tree.
func regenerable(env Environment, files place.Files) func(string) bool {
	if files == nil {
		return func(string) bool { return false }
	}
	trees := sync.OnceValue(func() *policy.Trees { return policy.NewTrees(env.Workspace, workspaceFiles{env.Workspace, files}) })
	return func(file string) bool {
		class, cached := policy.Ordinary, false
		for end := 1; end <= min(len(file), 4096); end++ {
			if end < len(file) && file[end] != '/' {
				continue
			}
			dir := file[:end]
			if info, err := files.Lstat(path.Join(env.Workspace, dir)); err != nil || !info.IsDir() {
				break
			}
			if class == policy.Environment {
				class = trees().ToolFolder(env.Policy, dir)
			} else {
				class = trees().Inspect(env.Policy, dir)
			}
			cached = class == policy.Cache || cached && class != policy.Repository
		}
		return cached && !env.Policy.Keeps(file)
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
