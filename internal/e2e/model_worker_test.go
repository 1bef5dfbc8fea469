//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A model worker is a process that makes each call twice, in the mount and in
// a plain folder, and reports both results.

func init() { programs["model-worker"] = modelWorker }

// A call is one system call, or a few. Which fields count depends on Op.
type call struct {
	Op             string
	Path, Other    string
	Slot           int // of an open file
	Flags          int
	Mode           uint32
	Offset, Length int64
	Fill           byte
}

type callResult struct{ Mount, Plain string }

const slots = 2

type side struct {
	root  string
	files [slots]int
}

func modelWorker() {
	unix.Umask(0o022)
	mount, plain := &side{os.Args[1], [slots]int{-1, -1}}, &side{os.Args[2], [slots]int{-1, -1}}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var calls []call
		if in.Decode(&calls) != nil {
			return
		}
		_ = out.Encode(convert(calls, func(c call) callResult { return callResult{mount.do(c), plain.do(c)} }))
	}
}

func (s *side) do(c call) string {
	detail, err := s.perform(c)
	if err != nil {
		return err.Error()
	}
	return "ok " + detail
}

func (s *side) perform(c call) (string, error) {
	path, other := s.root+"/"+c.Path, s.root+"/"+c.Other
	switch c.Op {
	case "put", "append":
		flags := map[string]int{"put": unix.O_TRUNC, "append": unix.O_APPEND}[c.Op]
		fd, err := unix.Open(path, flags|unix.O_CREAT|unix.O_RDWR|unix.O_NONBLOCK, 0o666)
		if err != nil {
			return "", err
		}
		defer unix.Close(fd)
		_, err = unix.Write(fd, bytes.Repeat([]byte{c.Fill}, int(min(c.Length, 60000))))
		return "", err
	case "mkdir":
		return "", unix.Mkdir(path, 0o777)
	case "rmdir":
		return "", unix.Rmdir(path)
	case "unlink":
		return "", unix.Unlink(path)
	case "remove tree":
		if _, err := os.Lstat(path); err == nil { // RemoveAll would wait for a FIFO in a parent's place
			return fmt.Sprint(os.RemoveAll(path) == nil), nil
		}
		return "nothing", nil
	case "rename":
		return "", unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, other, uint(c.Flags))
	case "link":
		return "", unix.Link(path, other)
	case "symlink":
		return "", unix.Symlink("missing/"+c.Other, path)
	case "mkfifo":
		return "", unix.Mkfifo(path, 0o666)
	case "chmod":
		return "", unix.Chmod(path, c.Mode)
	case "chown":
		return "", unix.Lchown(path, int(c.Fill)%3, -1)
	case "truncate":
		return "", unix.Truncate(path, c.Length)
	case "utimes":
		moment := unix.Timespec{Sec: 1_000_000_000 + int64(c.Fill)%3, Nsec: 5}
		return "", unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{moment, moment}, unix.AT_SYMLINK_NOFOLLOW)
	case "setxattr":
		return "", unix.Lsetxattr(path, "user.model", []byte{c.Fill}, 0)
	case "removexattr":
		return "", unix.Lremovexattr(path, "user.model")
	case "stat":
		var stat unix.Stat_t
		err := unix.Lstat(path, &stat)
		return describeStat(&stat), err
	case "list":
		entries, err := os.ReadDir(path)
		if pathErr, ok := err.(*os.PathError); ok { //nolint:errorlint // the path differs between the sides
			err = pathErr.Err
		}
		return fmt.Sprint(slices.DeleteFunc(convert(entries, os.DirEntry.Name), func(name string) bool { return name[0] == 'w' })), err
	case "open":
		s.close(c.Slot)
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO {
			return "a FIFO", nil
		}
		fd, err := unix.Open(path, c.Flags|unix.O_RDWR, c.Mode)
		s.files[c.Slot] = fd
		return "", err
	case "close":
		s.close(c.Slot)
		return "", nil
	}
	return s.performOnFile(c, s.files[c.Slot], other)
}

func (s *side) performOnFile(c call, fd int, other string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return "", err
	}
	switch c.Op {
	case "fstat":
		return describeStat(&stat), nil
	case "pwrite":
		count, err := unix.Pwrite(fd, bytes.Repeat([]byte{c.Fill}, int(c.Length)), c.Offset)
		return fmt.Sprint(count), err
	case "pread":
		buffer := make([]byte, stat.Size+1)
		count, err := unix.Pread(fd, buffer, 0)
		return fmt.Sprintf("%d %x", count, sha256.Sum256(buffer)), err
	case "ftruncate":
		return "", unix.Ftruncate(fd, c.Length)
	case "fchmod":
		return "", unix.Fchmod(fd, c.Mode)
	case "fallocate":
		return "", unix.Fallocate(fd, uint32(c.Flags), c.Offset, c.Length)
	case "flink":
		return "", unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, other, unix.AT_SYMLINK_FOLLOW)
	case "copy range":
		from, to := int64(0), c.Offset
		count, err := unix.CopyFileRange(s.files[1-c.Slot], &from, fd, &to, int(c.Length), 0)
		return fmt.Sprint(count), err
	case "mmap":
		memory, err := unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return "", err
		}
		memory[c.Offset%stat.Size] = c.Fill
		return "", unix.Munmap(memory)
	}
	panic("unknown call " + c.Op)
}

func (s *side) close(slot int) {
	unix.Close(s.files[slot])
	s.files[slot] = -1
}

func describeStat(stat *unix.Stat_t) string {
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		stat.Size = 0
	}
	return fmt.Sprintf("mode=%o links=%d size=%d owner=%d", stat.Mode, stat.Nlink, stat.Size, stat.Uid)
}
