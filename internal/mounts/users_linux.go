package mounts

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
	"guardfs/journal/layout"
	"guardfs/policy"
)

// Holders returns the processes that keep the workspace's mount busy.
func Holders(workspace string) []Process { return findUsers(workspace, true) }

// Bypassers returns the processes that work in the real folder, where a mount does not see them.
func Bypassers(workspace string) []Process { return findUsers(workspace, false) }

// UnguardedOutput names the file in the workspace that this process's standard output
// overwrites beneath the mount, or returns "".
func UnguardedOutput(workspace string) string {
	link := proc.Path(os.Getpid(), "fd/1")
	target, _ := os.Readlink(link)
	flags, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_APPEND != 0 || !viewOf(workspace, false).sees(link, target) {
		return ""
	}
	return target
}

func findUsers(workspace string, throughMount bool) (found []Process) {
	view := viewOf(workspace, throughMount)
	above := proc.Ancestors(os.Getpid())
	for _, stat := range proc.All() {
		if stat.PID == os.Getpid() {
			continue
		}
		seen := view.inspect(stat.PID)
		if !seen.inside {
			continue
		}
		args := stat.Args()
		own := strings.HasSuffix(args[0], "guardfs")
		if own && !throughMount {
			continue
		}
		found = append(found, Process{
			PID: stat.PID, Command: caller.Label(args), Shares: seen.shares, Use: seen.use, IsRun: own && slices.Contains(args, "run"),
			Own: stat.Group == unix.Getpgrp() || slices.ContainsFunc(above, func(a proc.Stat) bool { return a.PID == stat.PID }),
		})
	}
	return found
}

// A view is the workspace as seen through its mount, or beneath it.
type view struct {
	workspace    string
	mount        uint64 // its device; 0 if there is no mount
	throughMount bool
}

func viewOf(workspace string, throughMount bool) view {
	return view{workspace: workspace, mount: Device(At(workspace)), throughMount: throughMount}
}

func (v view) holds(path string) bool {
	return disk.Within(path, v.workspace) && !disk.Within(path, v.workspace+"/"+policy.StoreName)
}

// sees reports whether a link in /proc leads into this view. It asks no daemon.
func (v view) sees(link, target string) bool {
	var stat unix.Statx_t
	if !v.holds(target) {
		return false
	}
	if err := unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, 0, &stat); err != nil {
		return v.throughMount && Disconnected(err)
	}
	return (unix.Mkdev(stat.Dev_major, stat.Dev_minor) == v.mount) == v.throughMount
}

// A sighting is what a process has of a view.
type sighting struct {
	inside bool
	// shares and use are those of a [Process], and are looked for only beneath the mount.
	shares, use string
}

func (v view) inspect(pid int) (seen sighting) {
	cwd, err := os.Readlink(proc.Path(pid, "cwd"))
	if err != nil {
		return seen // a kernel thread, or another user's
	}
	seen.inside = v.sees(proc.Path(pid, "cwd"), cwd)
	for fd, target := range proc.OpenFiles(pid) {
		if !v.sees(proc.Path(pid, "fd/"+fd), target) {
			continue
		}
		if seen.inside = true; v.throughMount {
			break
		}
		if use := sharedUse(pid, fd, target); use != "" && seen.use != useLocked {
			seen.shares, seen.use = target, use
		}
	}
	if seen.inside && (v.throughMount || seen.shares != "") {
		return seen
	}
	mapped, shares := v.inspectMaps(pid)
	if shares != "" {
		return sighting{true, shares, useLocked}
	}
	return sighting{inside: seen.inside || mapped}
}

func (v view) inspectMaps(pid int) (mapped bool, shares string) {
	maps, err := os.Open(proc.Path(pid, "maps"))
	if err != nil {
		return false, ""
	}
	defer maps.Close()
	mount := fmt.Sprintf("%02x:%02x", unix.Major(v.mount), unix.Minor(v.mount))
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		// address, permissions, offset, device, inode, path
		head, path, isFile := strings.Cut(lines.Text(), " /")
		if path = "/" + path; !isFile || !v.holds(path) {
			continue
		}
		if fields := strings.Fields(head); len(fields) >= 4 && (fields[3] == mount) == v.throughMount {
			if fields[1][1] == 'w' && fields[1][3] == 's' && !strings.HasSuffix(path, " (deleted)") {
				return true, path
			}
			mapped = true
		}
	}
	return mapped, ""
}

// Bypasses reports whether a process is still in the folder beneath the mount.
func Bypasses(pid int, workspace string) bool {
	link := proc.Path(pid, "cwd")
	dir, err := os.Readlink(link)
	return err == nil && viewOf(workspace, false).sees(link, dir)
}

// Holds reports whether a process keeps the workspace's mount busy.
func Holds(pid int, workspace string) bool { return viewOf(workspace, true).inspect(pid).inside }

// daemonOf finds a workspace's daemon without asking it, by the folder and the log that it holds open. The pid is 0 if none shows.
func daemonOf(workspace string) (pid int, stopped bool) {
	for _, stat := range proc.All() {
		hasFolder, hasLog, hasDevice := false, false, false
		for _, target := range proc.OpenFiles(stat.PID) {
			hasFolder, hasLog, hasDevice = hasFolder || target == workspace, hasLog || strings.HasSuffix(target, "/"+layout.LogFile), hasDevice || target == devicePath
		}
		if hasFolder && hasLog && hasDevice {
			return stat.PID, stat.Stopped()
		}
	}
	return 0, false
}

// StoppedStoreHolder finds a command that has a store open and stands still, as after Ctrl-Z, or returns 0.
func StoppedStoreHolder(store string) (pid int) {
	for _, stat := range proc.All() {
		if !stat.Stopped() {
			continue
		}
		for fd, target := range proc.OpenFiles(stat.PID) {
			if opened, _ := proc.Descriptor(stat.PID, fd); opened.Locked && disk.Within(target, store) {
				return stat.PID
			}
		}
	}
	return 0
}
