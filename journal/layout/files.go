package layout

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// statOf does not follow a symlink at the end of the path.
func statOf(path string) (disk.Stat, error) { return disk.StatAt(unix.AT_FDCWD, path) }

func exists(path string) bool {
	_, err := statOf(path)
	return err == nil
}

func isSameFile(a, b *disk.Stat) bool { return a.Device == b.Device && a.ID == b.ID }

func isOurs(stat *disk.Stat) bool { return int(stat.UID) == os.Geteuid() }

// isOurFolder is false for a symlink to one.
func isOurFolder(path string) bool {
	stat, err := statOf(path)
	return err == nil && stat.IsDir() && isOurs(&stat)
}

// nearestExisting returns path, or the first above it that is there.
func nearestExisting(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !disk.Absent(err) {
			break
		}
	}
	return path
}

// namesIn has none for a folder that cannot be read.
func namesIn(path string) []string {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}

// readNote returns a small file, or "" if it cannot be read.
func readNote(path string) string {
	content, _ := disk.ReadRegular(path, 64<<10)
	return string(content)
}

// replaceFile leaves the old content or the new after a crash, and other links to the old file as they were.
func replaceFile(path, content string) error {
	temporary := path + ".new"
	_ = os.Remove(temporary)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// lockFolder flocks a folder until unlock is called. Where the file system has no locks on folders, it does without.
func lockFolder(dir int, name string, how int) (unlock func(), err error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if errors.Is(flock(fd, how), unix.EWOULDBLOCK) {
		unix.Close(fd)
		return nil, ErrBusy
	}
	return func() { unix.Close(fd) }, nil
}

func flock(fd, how int) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(fd, how)
	}
	return err
}

func withOpen(path string, use func(fd int) error) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

// syncDisk makes all that was written to a folder's disk durable.
func syncDisk(path string) error { return withOpen(path, disk.SyncAll) }
