package place

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// RealFiles reads this machine's files.
type RealFiles struct{}

// Lstat implements [Files].
func (RealFiles) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }

// Readlink implements [Files].
func (RealFiles) Readlink(path string) (string, error) { return os.Readlink(path) }

// ReadFile implements [Files]. It opens no pipe or device, and none of the kernel's files, which
// have no size: reading those can wait for ever, or take something away.
func (RealFiles) ReadFile(path string, limit int64) ([]byte, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit || LiesIn(path, "/sys") {
		return nil, fs.ErrInvalid
	}
	if info.Size() == 0 {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func isAbsence(err error) bool { return errors.Is(err, fs.ErrNotExist) }
