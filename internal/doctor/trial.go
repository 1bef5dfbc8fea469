package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// A trial is a scratch workspace, with a home of its own so that the person's settings and records stay out of it.
type trial struct {
	wanted             context.Context
	scratch, workspace string
}

const trialFile = "only-copy.txt"

// tryLive deletes and restores a file for real. Where nothing can be mounted, it shows what works all the same.
func tryLive(wanted context.Context) (d Diagnosis) {
	d = Diagnosis{Check: "trial"}
	scratch, err := makeScratch()
	if err != nil {
		return d.is(Failed, "cannot make a scratch folder: %v", err).fixedBy("set TMPDIR to a folder that you can write in, outside any guarded workspace")
	}
	t := trial{wanted: wanted, scratch: scratch, workspace: filepath.Join(scratch, "workspace")}
	defer func() {
		if err := t.cleanUp(); err != nil {
			d = d.is(Failed, "cannot remove the scratch folder: %v", err).fixedBy("fusermount3 -uz %s, then delete %s", text.Quote(t.workspace), text.Quote(scratch))
		}
	}()
	unmountable := mounts.CheckMountable(t.workspace)
	if unmountable == nil {
		if err = t.loseAndRestore(t.withMount); err == nil {
			return d.is(OK, "a file that was deleted in a scratch mount came back, with its bytes, mode and time")
		}
	} else if err = t.loseAndRestore(t.withoutMount); err == nil {
		const works = "a file that `guardfs rm` deleted came back, with its bytes, mode and time"
		if runtime.GOOS != "linux" {
			return d.is(OK, works)
		}
		d = d.because(Failed, unmountable)
		return d.is(Failed, "nothing can be mounted, but hooks, restore and undo work without: "+works)
	}
	return d.is(Failed, "%v", err).fixedBy("see to that and to what is reported above, or set TMPDIR to a folder on another disk")
}

// makeScratch stays out of mounted workspaces, which cannot hold another mount, and would keep the trial's files.
func makeScratch() (scratch string, err error) {
	err = errors.New("every folder for temporary files is guarded")
	for _, dir := range []string{os.TempDir(), "/tmp", "/var/tmp"} {
		if dir, _ = filepath.Abs(dir); mounts.Above(dir) != "" || mounts.Above(workspace.RealPath(dir)) != "" {
			continue
		}
		if scratch, err = os.MkdirTemp(workspace.RealPath(dir), "guardfs-doctor-"); err == nil {
			break
		}
	}
	return scratch, err
}

func (t trial) cleanUp() error {
	// This clears the mount of a daemon that had to be killed.
	if client, err := service.Connect(t.workspace, func(string) {}); !errors.Is(err, service.ErrNotMounted) {
		if err == nil {
			client.Close()
			err = service.Unmount(t.workspace, true)
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(t.scratch)
}

// loseAndRestore sets up a file, and hands a way to delete it the means to get it back and compare.
func (t trial) loseAndRestore(way func(path string, restore func() error) error) error {
	path, content := filepath.Join(t.workspace, trialFile), []byte(rand.Text())
	if err := os.MkdirAll(filepath.Join(t.workspace, policy.StoreName), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, content, 0o640); err != nil {
		return err
	}
	before, err := os.Stat(path)
	if err != nil {
		return err
	}
	return way(path, func() error {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return errors.New("the file was still there after its delete")
		}
		if err := t.guardfs("restore", trialFile); err != nil {
			return fmt.Errorf("the restore failed: %w", err)
		}
		restored, _ := os.ReadFile(path)
		if after, err := os.Stat(path); err != nil || !bytes.Equal(restored, content) || after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) {
			return errors.New("the restored file is not as it was")
		}
		return nil
	})
}

func (t trial) withoutMount(_ string, restore func() error) error {
	if err := t.guardfs("rm", trialFile); err != nil {
		return fmt.Errorf("the delete failed: %w", err)
	}
	return restore()
}

// withMount may work in the mount itself, since ending the daemon frees whatever waits there.
func (t trial) withMount(path string, restore func() error) error {
	serving, unmount := context.WithCancel(t.wanted)
	defer unmount()
	var complaint bytes.Buffer
	daemon, err := t.command(serving, &complaint, "mount", "--foreground")
	if err != nil {
		return err
	}
	daemon.Cancel, daemon.WaitDelay = func() error { return unix.Kill(-daemon.Process.Pid, unix.SIGTERM) }, 5*time.Second
	if err := daemon.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = daemon.Wait() // what it said tells more
	}()
	defer func() {
		unmount()
		<-ended
	}()
	for !slices.Contains(mounts.All(), t.workspace) {
		select {
		case <-ended:
			return complaintIn(&complaint, fmt.Errorf("the daemon ended before it had mounted: %s", daemon.ProcessState))
		case <-time.After(2 * time.Millisecond):
		}
	}
	if err := os.Remove(path); err != nil {
		return fmt.Errorf("the delete failed: %w", err)
	}
	return restore()
}

func (t trial) guardfs(args ...string) error {
	var complaint bytes.Buffer
	cmd, err := t.command(t.wanted, &complaint, args...)
	if err == nil {
		err = cmd.Run()
	}
	if err != nil {
		return complaintIn(&complaint, err)
	}
	return nil
}

func (t trial) command(ctx context.Context, stderr *bytes.Buffer, args ...string) (*exec.Cmd, error) {
	cmd, err := ownProgram(ctx, append([]string{"-C", t.workspace}, args...)...)
	if err != nil {
		return nil, err
	}
	cmd.Dir, cmd.Stderr = "/", stderr
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "XDG_") || strings.HasPrefix(setting, "GUARDFS_")
	}), "HOME="+filepath.Join(t.scratch, "home"))
	return cmd, nil
}
