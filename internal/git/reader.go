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
	name, inside, err := r.locate(name)
	switch {
	case err != nil:
		return nil, err
	case inside:
		return r.files.Lstat(name)
	default:
		return os.Lstat(name)
	}
}

func (r reader) read(name string) ([]byte, error) {
	name, inside, err := r.locate(name)
	switch {
	case err != nil:
		return nil, err
	case inside:
		return r.files.ReadFile(name)
	default:
		return readOutside(name)
	}
}

func readOutside(name string) ([]byte, error) {
	return disk.ReadRegular(name, maxFileSize)
}

// locate returns name relative to the workspace if it leads there, and else with no symlinks left.
// It follows them one by one, because the kernel would follow one straight into the mount.
func (r reader) locate(name string) (located string, inside bool, err error) {
	for range maxSymlinks {
		if rest, found := strings.CutPrefix(name+"/", strings.TrimSuffix(r.root, "/")+"/"); found {
			return strings.TrimSuffix(rest, "/"), true, nil
		}
		next, err := followFirstSymlink(name)
		if err != nil || next == "" {
			return name, false, err
		}
		name = next
	}
	return "", false, syscall.ELOOP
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
