package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"guardfs/internal/service"
	"guardfs/internal/text"
)

// checkSharersUnlessForced is [invocation.checkSharers] for a verb that has --force.
func (in *invocation) checkSharersUnlessForced(bypassers []service.Process) error {
	if in.Bool("force") {
		return nil
	}
	if err := in.checkSharers(bypassers); err != nil {
		return exit{exitConflict, fmt.Errorf("%w, or pass --force if nothing else will use that file", err)}
	}
	return nil
}

// checkSharers refuses a mount that would give a second view of a file which a program relies on locks for.
func (in *invocation) checkSharers(bypassers []service.Process) error {
	var sharer service.Process
	i := slices.IndexFunc(bypassers, func(p service.Process) bool { return p.Shares != "" })
	found := i >= 0
	if found {
		sharer = bypassers[i]
	} else if service.MountAbove(in.workspace) == "" {
		sharer, found = service.UnseenDatabaseUser(in.workspace)
	}
	if !found {
		return nil
	}
	who := describeProcess(sharer)
	if sharer.PID == 0 {
		who = "another user's process (`sudo fuser -v " + text.Quote(sharer.Shares) + "` names it)"
	}
	return fmt.Errorf("%s has %s %s, and would not share its locks with anything behind the mount, which can corrupt the file; "+
		"stop it and start it again after `guardfs mount`", who, text.Quote(sharer.Shares), sharer.Use)
}

// tellOfBypassers names the processes that were inside before the mount, and so work beneath it.
func tellOfBypassers(bypassers []service.Process) {
	if len(bypassers) > 0 {
		notify(bypassHint(bypassers))
	}
}

func bypassHint(bypassers []service.Process) string {
	return "inside from before the mount, and so not guarded until `cd .` or a restart: " + describeProcesses(bypassers)
}

func describeProcesses(processes []service.Process) string {
	const most = 3
	names := convert(processes[:min(len(processes), most)], describeProcess)
	if len(processes) > most {
		names = append(names, fmt.Sprintf("%d more", len(processes)-most))
	}
	if len(names) == 0 {
		return "a process of another user, or another mount inside it"
	}
	return strings.Join(names, ", ")
}

func describeProcess(p service.Process) string {
	if p.PID == 0 {
		return p.Needs
	}
	program, args, _ := strings.Cut(p.Command, " ")
	command := []rune(strings.TrimSpace(filepath.Base(program) + " " + args))
	name := fmt.Sprintf("%s (pid %d)", string(command[:min(len(command), 60)]), p.PID)
	if p.Needs != "" {
		name += ", which " + p.Needs
	}
	return name
}
