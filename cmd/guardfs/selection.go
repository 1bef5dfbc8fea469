package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

// selection reads those two flags. If they clash with each other or with a step, advice ends the complaint.
func (in *invocation) selection(namesStep bool, advice string) (restore.Selection, error) {
	selection := restore.Selection{Since: in.String("since"), Session: in.String("session")}
	if err := usage.NonEmpty(in.Context, "since", "session"); err != nil {
		return selection, err
	}
	if in.IsSet("since") && in.IsSet("session") || namesStep && selection != (restore.Selection{}) {
		return selection, in.misuse("give one of STEP, --since and --session%s", advice)
	}
	return selection, nil
}

func parseStep(arg string) (journal.StepID, error) {
	number, err := strconv.ParseUint(arg, 10, 63)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%s is not a step's number; `guardfs log` lists the steps, and `guardfs restore` takes paths", text.Quote(arg))
	}
	return journal.StepID(number), nil
}

// leadingStep reads the arguments [STEP] [PATH...]. The step is 0 if there is none.
func (in *invocation) leadingStep() (id journal.StepID, paths []string, err error) {
	if paths = in.Args().Slice(); !restore.IsNumber(in.Args().First()) {
		return 0, paths, nil
	}
	id, err = parseStep(paths[0])
	return id, paths[1:], err
}

// knownPaths resolves the paths that narrow a report. One that names nothing would pass for a path that did not change.
func (in *invocation) knownPaths(j *workspace.Workspace, args []string) ([]string, error) {
	paths, err := j.Resolve(in.dir, args)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		// A bare number is far more often a step than a file that no step has touched.
		if _, err := disk.StatPath(j.Root(), path); path == "" || !disk.Absent(err) && !restore.IsNumber(args[i]) {
			continue
		}
		known, err := restore.OnRecord(in.ctx, j, path)
		if err != nil {
			return nil, err
		}
		if !known {
			return nil, fmt.Errorf("no step on record changed %s, %s", text.Quote(args[i]), in.adviseOnUnknown(args[i]))
		}
	}
	return paths, nil
}

func (in *invocation) adviseOnUnknown(arg string) string {
	_, isTime := restore.ParseMoment(arg)
	switch {
	case restore.IsNumber(arg) || stepRange.MatchString(arg):
		return fmt.Sprintf("which is read as a path: only the first argument is a step; `%s` shows all the steps from one on", in.place().Again("diff --since STEP"))
	case isTime:
		return fmt.Sprintf("which is read as a path; `%s` shows the steps from that time on", in.place().Again("diff --since %s", text.Quote(arg)))
	case journal.IsPattern(arg):
		return fmt.Sprintf("which is read as a path; `%s` lists what it matches", in.place().Again("log %s", text.Quote(arg)))
	}
	return fmt.Sprintf("and there is no such path; `%s` lists the steps", in.place().Again("log"))
}

var stepRange = regexp.MustCompile(`^\d+(-|\.\.+|,)\d*$`)

func statError(path string) error {
	_, err := os.Stat(path)
	return err
}

func (in *invocation) absolute(arg string) string { return disk.Absolute(in.dir, arg) }

// folder resolves an argument that names an existing folder, or one in a stale mount.
func (in *invocation) folder(arg string) (string, error) {
	dir := workspace.RealPath(in.absolute(arg))
	info, err := os.Stat(dir)
	if arg == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name one that exists", text.Quote(arg))
	}
	return dir, nil
}
