package git

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"guardfs/internal/disk"
)

const (
	maxFileSize = 256 << 20
	maxSymlinks = 40
)

// A reader reads by absolute path. A git folder can be anywhere, but the daemon must never touch its own
// mount, so whatever leads into the workspace is read through Files.
type reader struct {
	root  string // absolute, with no symlinks
	files Files
}

func (r reader) lstat(name string) (fs.FileInfo, error) {
	return reach(r, name, r.files.Lstat, os.Lstat)
}

func (r reader) read(name string) ([]byte, error) {
	return reach(r, name, r.files.ReadFile, readOutside)
}

func readOutside(name string) ([]byte, error) {
	return disk.ReadRegular(name, maxFileSize)
}

// reach gives inside the name relative to the workspace if it leads there, and else outside the name with no symlinks left.
// It follows them one by one, because the kernel would follow one straight into the mount.
func reach[T any](r reader, name string, inside, outside func(string) (T, error)) (none T, _ error) {
	for range maxSymlinks {
		if rest, found := strings.CutPrefix(name+"/", strings.TrimSuffix(r.root, "/")+"/"); found {
			return inside(strings.TrimSuffix(rest, "/"))
		}
		next, err := followFirstSymlink(name)
		if err != nil {
			return none, err
		}
		if next == "" {
			return outside(name)
		}
		name = next
	}
	return none, syscall.ELOOP
}

// followFirstSymlink returns name with its first symlink replaced, or "" if it has none.
func followFirstSymlink(name string) (string, error) {
	reached := "/"
	parts := strings.Split(name[1:], "/")
	for i, part := range parts {
		next := path.Join(reached, part)
		info, err := os.Lstat(next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			target, err := os.Readlink(next)
			return path.Join(disk.Absolute(reached, target), path.Join(parts[i+1:]...)), err
		}
		reached = next
	}
	return "", nil
}
