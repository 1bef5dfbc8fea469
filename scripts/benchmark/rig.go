package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// patience ends a command that hangs on a mount.
const patience = 10 * time.Minute

// A rig runs commands in throwaway folders. Its methods end the measurement on any failure.
type rig struct {
	systems           []string
	rounds, scale     int
	requests, verbose bool

	ctx context.Context
	// tools holds guardfs and this program, and is first on the PATH.
	tools string
	// scratch lasts for the whole run. Commands know it as $SCRATCH.
	scratch  string
	cleanups []func()
	headed   bool
}

type failure struct{ error }

func (r *rig) check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// attempt runs take, and then the cleanups that it asked for.
func (r *rig) attempt(take func(*rig)) (err error) {
	outer := len(r.cleanups)
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups[outer:]) {
			cleanup()
		}
		r.cleanups = r.cleanups[:outer]
		if cause := recover(); cause != nil {
			failed, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = failed.error
		}
	}()
	take(r)
	return nil
}

// part runs some of a measurement, and then its cleanups.
func (r *rig) part(take func(*rig)) { r.check(r.attempt(take)) }

func (r *rig) cleanup(do func()) { r.cleanups = append(r.cleanups, do) }

// setenv sets a variable for as long as the measurement lasts.
func (r *rig) setenv(name, value string) {
	before, was := os.LookupEnv(name)
	r.check(os.Setenv(name, value))
	r.cleanup(func() {
		if _ = os.Unsetenv(name); was {
			_ = os.Setenv(name, before)
		}
	})
}

// useBuild makes guardfs stand for another build that scripts/bench has made.
func (r *rig) useBuild(name string) {
	_, err := os.Stat(filepath.Join(r.tools, name, "guardfs"))
	r.check(err)
	r.setenv("PATH", filepath.Join(r.tools, name)+":"+os.Getenv("PATH"))
}

// open keeps the person's own settings out of the figures.
func (r *rig) open() {
	self, err := os.Executable()
	r.check(err)
	r.tools, r.scratch = filepath.Dir(self), r.folder()
	r.check(os.Chdir(r.scratch))
	for name, value := range map[string]string{
		"PATH": r.tools + ":" + os.Getenv("PATH"), "TOOLS": r.tools, "SCRATCH": r.scratch, "SCALE": fmt.Sprint(r.scale),
		"HOME": r.scratch, "XDG_CONFIG_HOME": r.scratch + "/.config", "XDG_CACHE_HOME": r.scratch + "/.cache", "LC_ALL": "C",
	} {
		r.check(os.Setenv(name, value))
	}
	r.sh(r.scratch, `git config --global user.name bench; git config --global user.email bench@example.com
		git config --global gc.auto 0; git config --global maintenance.auto false; git config --global init.defaultBranch main`)
}

// folder makes an empty folder that lasts as long as the measurement.
func (r *rig) folder() string {
	dir, err := os.MkdirTemp(r.scratch, "bench")
	r.check(err)
	r.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// sh runs a script in dir, and returns its output.
func (r *rig) sh(dir, script string) string {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.check(fmt.Errorf("%s: %w\n%s", script, err, output))
	}
	return strings.TrimSpace(string(output))
}

// time is how long a script takes, with the start of its shell.
func (r *rig) time(dir, script string) time.Duration {
	began := time.Now()
	r.sh(dir, script)
	return time.Since(began)
}

// median calls once for each round, after a call to warm up.
func (r *rig) median(once func() time.Duration) time.Duration {
	once()
	times := make([]time.Duration, r.rounds)
	for i := range times {
		times[i] = once()
	}
	return median(times)
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// report prints one figure.
func (r *rig) report(what, format string, values ...any) {
	fmt.Printf("%-60s %s\n", what, fmt.Sprintf(format, values...))
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
