package main

import (
	"fmt"
	"regexp"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

// knownPaths resolves the paths that narrow a report. One that names nothing would pass for a path that did not change.
func (in *invocation) knownPaths(j journal.Journal, args []string) ([]string, error) {
	paths, err := in.resolvePaths(j, args)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		// A bare number is far more often a step than a file that no step has touched.
		if _, err := disk.StatPath(j.Root(), path); path == "" || !disk.Absent(err) && !isNumber(args[i]) {
			continue
		}
		known, err := restore.OnRecord(j, path)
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
	case isNumber(arg) || stepRange.MatchString(arg):
		return fmt.Sprintf("which is read as a path: only the first argument is a step; `%s` shows all the steps from one on", in.again("diff --since STEP"))
	case isTime:
		return fmt.Sprintf("which is read as a path; `%s` shows the steps from that time on", in.again("diff --since %s", text.Quote(arg)))
	case journal.IsPattern(arg):
		return fmt.Sprintf("which is read as a path; `%s` lists what it matches", in.again("log %s", text.Quote(arg)))
	}
	return fmt.Sprintf("and there is no such path; `%s` lists the steps", in.again("log"))
}

var stepRange = regexp.MustCompile(`^\d+(-|\.\.+|,)\d*$`)
