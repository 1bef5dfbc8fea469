package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/internal/mounts"
	"guardfs/internal/pnpm"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
)

func mountVerb() *cli.Command {
	return &cli.Command{
		Name: "mount", Usage: "guard a workspace until it is unmounted", ArgsUsage: "[DIR]",
		Description: "Example: guardfs mount && cd .",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "foreground", Usage: "be the daemon, until interrupted"},
			&cli.BoolFlag{Name: "allow-other", Usage: "let users other than you and root make files, where they may on disk"},
			forceFlag("mount although a program from before is using a database or a lock inside"),
			jsonFlag(),
			&cli.BoolFlag{Name: "daemon", Hidden: true},
			&cli.BoolFlag{Name: "temporary", Hidden: true},
			&cli.BoolFlag{Name: "echo", Hidden: true},
		},
		Action: placed(1, mount),
	}
}

// nameWorkspace takes the verb's argument for the workspace, or else finds it.
func (in *invocation) nameWorkspace() (err error) {
	if !in.Args().Present() {
		in.workspace, err = workspace.Find(in.dir)
		return err
	}
	in.workspace, err = in.folder(in.Args().First())
	return err
}

func mount(in *invocation) error {
	if in.Bool("echo") {
		return service.Echo()
	}
	if err := in.nameWorkspace(); err != nil {
		return err
	}
	options := service.MountOptions{AllowOther: in.Bool("allow-other"), Temporary: in.Bool("temporary"), Background: in.Bool("daemon")}
	if options.Background {
		return service.Serve(in.workspace, options, notify)
	}
	if in.Bool("foreground") {
		return in.serveInForeground(options)
	}
	w, bypassers, err := workspace.Mount(in.workspace, options, in.Bool("force"), notify)
	if err != nil {
		return offerForce(err)
	}
	defer w.Close()
	tellOfBypassers(bypassers)
	tellOfVariables(in.workspace)
	if in.wantsJSON() {
		return in.out.JSON(mountJSON{Workspace: in.workspace, Mounted: true, PID: w.Mount.PID})
	}
	fmt.Fprintf(in.out, "guarding %s\n", text.Quote(in.workspace))
	return nil
}

func (in *invocation) serveInForeground(options service.MountOptions) error {
	state, err := workspace.Inspect(in.workspace, notify)
	if err != nil {
		return err
	}
	if state.Mounted {
		return fmt.Errorf("%s is mounted already, by pid %d; `guardfs unmount` it first", text.Quote(in.workspace), state.Mount.PID)
	}
	bypassers := mounts.Bypassers(in.workspace)
	if !in.Bool("force") {
		if err := mounts.CheckSharers(in.workspace, bypassers); err != nil {
			return offerForce(err)
		}
	}
	tellOfBypassers(bypassers)
	return service.Serve(in.workspace, options, notify)
}

func offerForce(err error) error {
	if errors.As(err, new(*mounts.SharedError)) {
		return exit{exitConflict, fmt.Errorf("%w, or pass --force if nothing else will use that file", err)}
	}
	return err
}

func tellOfBypassers(bypassers []mounts.Process) {
	if len(bypassers) > 0 {
		notify(mounts.BypassHint(bypassers))
	}
}

// tellOfVariables names those that a project's package manager lacks, where no session sets them.
func tellOfVariables(root string) {
	if statError(filepath.Join(root, "package.json")) != nil {
		return
	}
	variables := pnpm.Variables(root)
	settings := convert(slices.Sorted(maps.Keys(variables)), func(name string) string { return name + "=" + text.Quote(variables[name]) })
	if len(settings) > 0 {
		notify("no hard link can leave a mount, so before you add packages here, run: export " + strings.Join(settings, " "))
	}
}

type mountJSON struct {
	Workspace string `json:"workspace"`
	Mounted   bool   `json:"mounted"`
	PID       int    `json:"pid,omitempty"`
}
