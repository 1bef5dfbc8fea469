package journal

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// Trees returns the judge of regenerable folders. A daemon first calls it before it mounts.
func (s *Store) Trees() (*policy.Trees, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trees != nil {
		return s.trees, nil
	}
	workspace, err := disk.PathOf(s.root)
	if err != nil {
		return nil, err
	}
	if s.realRoot, err = os.OpenRoot(disk.FDPath(s.root)); err != nil {
		return nil, err
	}
	s.trees = policy.NewTrees(workspace, realFiles{s.realRoot})
	return s.trees, nil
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
