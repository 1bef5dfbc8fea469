//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// precious is the files that a fault must not lose, with their content.
type precious map[string][]byte

// plant writes files of distinct content, some of several blocks, and syncs them.
func (r *rig) plant(files int) precious {
	planted := precious{}
	for i := range files {
		name := fmt.Sprintf("data/d%d/f%d", i%7, i)
		planted[name] = bytes.Repeat(fmt.Appendf(nil, "%s %d\n", name, rand.Uint64()), 1+i%5*200)
		r.check(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
		r.check(os.WriteFile(r.path(name), planted[name], 0o644))
	}
	dir, err := os.Open(r.dir)
	r.check(err)
	defer dir.Close()
	r.check(unix.Syncfs(int(dir.Fd())))
	return planted
}

// missingFrom returns the files that are not whole at their path below root.
func (files precious) missingFrom(root string) precious {
	missing := maps.Clone(files)
	maps.DeleteFunc(missing, func(name string, content []byte) bool {
		found, _ := os.ReadFile(filepath.Join(root, name))
		return bytes.Equal(found, content)
	})
	return missing
}

// lost returns the files that are neither at their path nor brought back by
// `guardfs restore`. It goes by the command line alone, as a person would have to.
func (r *rig) lost(files precious) []string {
	r.t.Helper()
	steps := r.steps() // this is the command that has to recover by itself
	missing := files.missingFrom(r.dir)
	for _, step := range slices.Backward(steps) {
		if len(missing) > 0 {
			into := filepath.Join(r.base, "restored")
			r.try("guardfs", "restore", "--step", strconv.FormatUint(uint64(step.ID), 10), "--to", into)
			missing = missing.missingFrom(into)
			removeScratch(into)
		}
	}
	return slices.Sorted(maps.Keys(missing))
}

// expectSurvival fails unless every file survives, and the store is consistent.
func (r *rig) expectSurvival(files precious, when string) {
	r.t.Helper()
	if lost := r.lost(files); len(lost) > 0 {
		r.t.Fatalf("%s, %d files are lost: %q\n%s", when, len(lost), lost[:min(len(lost), 10)], r.guardfs("log"))
	}
	if got := r.try("guardfs", "fsck"); got.code != 0 {
		r.t.Fatalf("%s, fsck says: %v", when, got)
	}
}

// undoAll takes back every step after the checkpoint "start".
func (r *rig) undoAll(flags ...string) {
	r.t.Helper()
	got := r.try(append([]string{"guardfs", "undo", "--since", "start"}, flags...)...)
	if got.code != 0 && !strings.Contains(got.stderr, "nothing has changed") {
		r.t.Fatalf("undo: %v\n%s", got, r.guardfs("log"))
	}
}

// versionFiles returns the paths of all that lies in the quarantine, but for folders.
func (r *rig) versionFiles() (paths []string) {
	r.t.Helper()
	r.check(filepath.WalkDir(r.store("quarantine"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// kill ends a daemon that this test started, and waits until it is gone.
func (r *rig) kill(pid int) {
	r.t.Helper()
	if err := unix.Kill(pid, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		r.check(err)
	}
	r.awaitExit(pid)
}

func (r *rig) awaitExit(pid int) {
	r.t.Helper()
	for deadline := time.Now().Add(commandTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		// The first thread is a zombie while the others still hold the files.
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)); err != nil || bytes.Contains(stat, []byte(") Z ")) && len(threads) <= 1 {
			return
		}
	}
	r.t.Fatalf("process %d does not end", pid)
}

// A wrecker destroys every file below a folder, each in one of the ways that have their own write ordering.
func init() {
	programs["wrecker"] = func() {
		var paths []string
		_ = filepath.WalkDir(os.Args[1], func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				paths = append(paths, path)
			}
			return err
		})
		for i, path := range paths {
			var err error
			switch i % 4 {
			case 0:
				err = os.WriteFile(path, []byte("truncated\n"), 0o644)
			case 1:
				var file *os.File
				if file, err = os.OpenFile(path, os.O_WRONLY, 0); err == nil {
					_, err = file.WriteString("overwritten in place\n")
					err = errors.Join(err, file.Sync(), file.Close())
				}
			case 2:
				if err = os.WriteFile(path+".new", []byte("replaced\n"), 0o644); err == nil {
					err = os.Rename(path+".new", path)
				}
			case 3:
				err = os.Remove(path)
			}
			if err != nil {
				os.Exit(1)
			}
		}
	}
}
