package setup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// lastingPath returns this program's absolute path. It prefers the one that name leads to, which may be
// a symlink: an upgrade keeps that, and may remove the file behind it.
func lastingPath(name string) (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot tell where guardfs is installed: %w; is /proc mounted?", err)
	}
	named, err := exec.LookPath(name)
	if err == nil {
		named, err = filepath.Abs(named)
	}
	if err == nil && isSameFile(named, running) {
		return named, nil
	}
	return running, nil
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
