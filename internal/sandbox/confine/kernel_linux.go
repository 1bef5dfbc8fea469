// Package confine has the kernel refuse a command's writes outside the workspace, through Landlock.
//
// Landlock only grants: a right on a folder holds for all below it, and nothing can be carved out
// again. So the work is in choosing small places, which [Survey] does.
package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"guardfs/internal/text"
)

// The rights that a place can get. Reading and executing are never restricted.
const (
	rewrite = ll.AccessFSWriteFile | ll.AccessFSTruncate
	// lockFolders is for a program that takes a lock by making a folder. Only an empty one can be removed.
	lockFolders = ll.AccessFSMakeDir | ll.AccessFSRemoveDir
	everything  = rewrite | lockFolders | ll.AccessFSMakeReg | ll.AccessFSRemoveFile | ll.AccessFSRefer |
		ll.AccessFSMakeSym | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeChar | ll.AccessFSMakeBlock
)

// Version 1 refuses every rename across folders, and version 2 lets any file be truncated.
const neededVersion = 3

// Check says why this kernel cannot confine a command, and what to do about it.
func Check() error { return explain(ll.LandlockGetABIVersion()) }

func explain(version int, err error) error {
	const otherwise = ", or leave out --confine"
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return text.Hint(errors.New("--confine needs Landlock, which is switched off in this kernel"), "add landlock to the lsm= boot parameter"+otherwise)
	case err != nil:
		return text.Hint(fmt.Errorf("--confine needs Landlock, which this kernel lacks or a container's seccomp profile hides (%w)", err),
			"use Linux 6.2 or later with CONFIG_SECURITY_LANDLOCK and allow the landlock_* system calls"+otherwise)
	case version < neededVersion:
		return text.Hint(fmt.Errorf("--confine needs Landlock version %d to stop a file from being truncated, and this kernel has version %d", neededVersion, version),
			"use Linux 6.2 or later"+otherwise)
	}
	return nil
}

// Enforce holds one thread of this process to the plan, and returns a way to run a job there and wait for it. What that starts
// is confined too, while the other threads stay free to summarise and unmount. So no helper program stands between `run` and its command.
func (p *Plan) Enforce() (confined func(job func() error) error, err error) {
	rules := make([]landlock.Rule, len(p.grants))
	for i, g := range p.grants {
		rules[i] = landlock.PathAccess(g.rights, g.path)
	}
	ruleset, flags, err := landlock.Config{HandledAccessFS: everything}.NewRulesetFD(rules...)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ruleset)
	jobs, results := make(chan func() error), make(chan error)
	go func() {
		// Never unlocked, so that no other goroutine runs here. Nor does the thread end before the
		// process: to a child that asked to die with its parent, that would be the parent's death.
		runtime.LockOSThread()
		err := os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		if err == nil {
			err = os.NewSyscallError("landlock_restrict_self", ll.LandlockRestrictSelf(ruleset, flags))
		}
		results <- err
		for job := range jobs {
			results <- job()
		}
	}()
	if err := <-results; errors.Is(err, unix.E2BIG) {
		return nil, errors.New("this process is already inside as many Landlock sandboxes as the kernel can stack")
	} else if err != nil {
		return nil, err
	}
	return func(job func() error) error {
		jobs <- job
		return <-results
	}, nil
}
