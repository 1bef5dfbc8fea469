package survey

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// OpenTrees returns the judge of the regenerable folders in the real folder behind root, and what to close after its last use.
func OpenTrees(root int) (*policy.Trees, io.Closer, error) {
	workspace, err := disk.PathOf(root)
	if err != nil {
		return nil, nil, err
	}
	files, err := os.OpenRoot(disk.FDPath(root))
	if err != nil {
		return nil, nil, err
	}
	return policy.NewTrees(workspace, realFiles{files}), files, nil
}

// realFiles reads the real folder for the policy. An os.Root follows no
// absolute symlink, so none can lead the daemon into its own mount.
type realFiles struct {
	root *os.Root
}

func (r realFiles) Lstat(path string) (fs.FileInfo, error) { return r.root.Lstat("./" + path) }

func (r realFiles) ReadFile(path string) ([]byte, error) {
	if info, err := r.Lstat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, unix.EINVAL
	}
	file, err := r.root.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
