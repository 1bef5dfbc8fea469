package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
)

// notify writes one line to standard error.
func notify(message string) { fmt.Fprintln(os.Stderr, "guardfs: "+text.Printable(message)) }

func isYes(answer string) bool {
	word := strings.ToLower(strings.TrimSpace(answer))
	return word == "y" || word == "yes"
}

func (in *invocation) place() render.Place {
	return render.Place{Dir: in.dir, Workspace: in.workspace, Named: in.String("C")}
}

func (in *invocation) report() render.Report {
	return render.Report{Output: in.out, Place: in.place(), Verb: in.Command.Name, AsJSON: in.Bool("json"), Unfold: in.Bool("all"), Notify: notify}
}

// reportFrom is report for the history of the workspace, or of one around it. That has steps of its own, so it is shown as -C would show it.
func (in *invocation) reportFrom(keeper string) render.Report {
	report := in.report()
	if keeper != in.workspace {
		_ = in.out.Flush() // so that the note comes in its place; the next write fails as well
		notify("from the history of " + text.Quote(keeper) + ", around this workspace:")
		report.Place = render.Place{Dir: keeper, Workspace: keeper, Named: keeper, Outer: true}
	}
	return report
}

// keeper is [workspace.Keeper] for paths as they were typed.
func (in *invocation) keeper(search workspace.Search, args ...string) string {
	for _, arg := range args {
		search.Paths = append(search.Paths, disk.Absolute(in.dir, arg))
	}
	return workspace.Keeper(in.ctx, in.workspace, search, notify)
}

// page sends what write prints through the pager, if there is one.
func (in *invocation) page(write func() error) error {
	pager := in.out.Pager()
	if pager == "" || in.Bool("no-pager") {
		return write()
	}
	// To exit would leave the pager with the terminal.
	defer mounts.Watchdog.Pause()()
	defer interrupts.pause()()
	return in.out.Page(pager, write)
}

// forImpatientReader runs write, and exits as if by SIGPIPE if its reader has gone. Really to
// die of `log | head` would leave the store open, and the next command a repair to run.
func (in *invocation) forImpatientReader(write func() error) error {
	signal.Ignore(unix.SIGPIPE)
	err := write()
	if errors.Is(in.out.Flush(), unix.EPIPE) {
		return exit{code: 128 + int(unix.SIGPIPE)}
	}
	return err
}
