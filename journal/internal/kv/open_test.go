package kv

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/dgraph-io/badger/v4/y"
	"golang.org/x/sys/unix"
)

func TestShortageIsKnownInBadgersWords(t *testing.T) {
	for errno, want := range map[unix.Errno]bool{unix.ENOSPC: true, unix.ENOMEM: true, unix.EACCES: true, unix.EIO: false, unix.ENOENT: false} {
		err := withErrno(y.Wrap(&fs.PathError{Op: "open", Path: "00001.mem", Err: errno}, "while opening memtables"))
		if IsShortage(err) != want || errors.Is(err, errno) != want {
			t.Errorf("%v: a shortage is %v, want %v", err, IsShortage(err), want)
		}
	}
}
