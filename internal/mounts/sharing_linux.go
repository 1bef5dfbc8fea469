package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/internal/proc"
	"guardfs/policy"
)

// The kernel keeps the locks and the pages of a mount apart from those of the real folder. So a file
// that programs share by locks, a database above all, is corrupted if it is used in both.

// How a process from before the mount uses a file, for [Process.Use].
const (
	useLocked = "locked or mapped"
	useOpen   = "open"
	useBound  = "in a volume"
)

// CheckSharers refuses a mount that would give a second view of a file which a program relies on locks for.
func CheckSharers(workspace string, bypassers []Process) error {
	if i := slices.IndexFunc(bypassers, func(p Process) bool { return p.Shares != "" }); i >= 0 {
		return &SharedError{bypassers[i]}
	}
	if Above(workspace) != "" {
		return nil
	}
	return checkUnseenSharers(workspace)
}

func sharedBy(user Process, file, use string) error {
	user.Shares, user.Use = file, use
	return &SharedError{user}
}

// sharedUse says how a descriptor shows that its file may be shared by locks, or returns "".
// An idle database holds no lock, so the way in which it is open has to tell.
func sharedUse(pid int, fd, path string) string {
	descriptor, ok := proc.Descriptor(pid, fd)
	var file unix.Statx_t
	if !ok || unix.Statx(unix.AT_FDCWD, proc.Path(pid, "fd/"+fd), unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &file) != nil || file.Nlink == 0 {
		return ""
	}
	if descriptor.Locked {
		return useLocked
	}
	number, _ := strconv.Atoi(fd)
	if file.Mode&unix.S_IFMT != unix.S_IFREG || number <= unix.Stderr {
		return ""
	}
	updates := descriptor.Flags&(unix.O_ACCMODE|unix.O_APPEND) == unix.O_RDWR
	if updates && !policy.IsSwapFile(path) && !isLogFile(path) || isLockFile(path, file.Size) || isDatabaseName(path) || isSQLite(proc.Path(pid, "fd/"+fd)) {
		return useOpen
	}
	return ""
}

// isLogFile knows a file that is only added to, although Go and others open whatever they create for reading too.
func isLogFile(path string) bool {
	return slices.Contains([]string{".log", ".out", ".err"}, strings.ToLower(filepath.Ext(path)))
}

// isLockFile tells a file that is there to be locked, and holds a pid at most, from a list of packages.
func isLockFile(path string, size uint64) bool {
	name := strings.ToLower(filepath.Base(path))
	return size < 64 && (strings.HasSuffix(name, "lock") || strings.HasSuffix(name, "lockfile") || strings.HasSuffix(name, ".lck"))
}

func isDatabaseName(path string) bool {
	return slices.Contains([]string{".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".mdb"}, strings.ToLower(filepath.Ext(path)))
}

func isSQLite(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	head := make([]byte, len(policy.SQLiteSignature))
	_, err = unix.Pread(fd, head, 0)
	return err == nil && string(head) == policy.SQLiteSignature
}

// checkUnseenSharers finds a program that shares a file in a workspace that is not mounted, although /proc
// shows no such path: it is another user's, or comes by a bind. Its PID is 0 if it cannot be named.
func checkUnseenSharers(workspace string) error {
	spaces := namespacesOf(proc.All())
	own := spaces[0]
	real := own.realLocation(workspace)
	for _, space := range spaces {
		if err := space.checkBinds(real, workspace); err != nil {
			return err
		}
	}
	for _, database := range databasesIn(workspace) {
		place := own.realLocation(database)
		// A program in a container opens the real file whenever it likes, as a web server does for each request.
		for _, space := range spaces[1:] {
			if slices.ContainsFunc(space.mounts, func(m *mountinfo.Info) bool {
				volume := locate(m, m.Mountpoint)
				return real.holds(volume) && volume.holds(place) && !slices.ContainsFunc(own.mounts, func(ours *mountinfo.Info) bool { return samePlacing(m, ours) })
			}) {
				return sharedBy(ProcessOf(space.processes[0]), database, useBound)
			}
		}
		if staysOpen(database) {
			return sharedBy(openerOf(database), database, useOpen)
		}
	}
	return nil
}

// checkBinds finds a process that shares a file of the real folder by another path than the workspace's own.
func (n *namespace) checkBinds(real location, workspace string) error {
	for _, alias := range n.pathsInto(real) {
		if alias == workspace {
			continue
		}
		for _, process := range n.processes {
			// Another volume may be mounted inside this one.
			if seen := (view{workspace: alias}).inspect(process.PID); seen.shares != "" && real.holds(n.realLocation(seen.shares)) {
				return sharedBy(ProcessOf(process), seen.shares, seen.use)
			}
		}
	}
	return nil
}

// databasesIn looks level by level, and only so far that a mount still starts at once.
func databasesIn(workspace string) (found []string) {
	const mostEntries = 10_000
	seen := 0
	for folders := []string{workspace}; len(folders) > 0 && seen < mostEntries; folders = folders[1:] {
		folder, err := os.OpenFile(folders[0], os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		entries, _ := folder.ReadDir(mostEntries)
		folder.Close()
		seen += len(entries)
		for _, entry := range entries {
			switch name := entry.Name(); {
			case entry.IsDir() && name != policy.StoreName && name != ".git" && name != "node_modules":
				folders = append(folders, filepath.Join(folders[0], name))
			case entry.Type().IsRegular() && isDatabaseName(name):
				found = append(found, filepath.Join(folders[0], name))
			}
		}
	}
	return found
}

// staysOpen asks for a lease, which the kernel refuses while anyone else has the file open. A reader that is
// just passing is waited for. Only a file's owner may ask, so another's file is told by its locks.
func staysOpen(path string) bool {
	const patience = 300 * time.Millisecond
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var volume unix.Statfs_t
	// A network file system also refuses a lease that its server has not granted.
	if unix.Fstatfs(fd, &volume) != nil || slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(volume.Type)) {
		return false
	}
	for began := time.Now(); time.Since(began) < patience; time.Sleep(20 * time.Millisecond) {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) && !isLocked(fd) {
			return false
		}
	}
	return true
}

func isLocked(fd int) bool {
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &whole) == nil && whole.Type != unix.F_UNLCK
}

// openerOf goes by the inode, since the process knows the file by another path.
func openerOf(path string) Process {
	identify := func(path string) (id [3]uint64) {
		var stat unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &stat) != nil {
			return id
		}
		return [3]uint64{uint64(stat.Dev_major), uint64(stat.Dev_minor), stat.Ino}
	}
	wanted := identify(path)
	for _, process := range proc.All() {
		for fd, target := range proc.OpenFiles(process.PID) {
			if strings.HasPrefix(target, "/") && identify(proc.Path(process.PID, "fd/"+fd)) == wanted {
				return ProcessOf(process)
			}
		}
	}
	return Process{}
}
