package service

import (
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// takeTurn keeps others from deciding whether the workspace stays mounted, until the returned function is called.
// It locks the folder above, and goes on without if it may not read that, or some other program keeps it locked.
func takeTurn(workspace string) (done func()) {
	fd, err := unix.Open(filepath.Dir(workspace), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for began := time.Now(); time.Since(began) < daemonPatience && errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); {
		time.Sleep(time.Millisecond)
	}
	return func() { unix.Close(fd) }
}
