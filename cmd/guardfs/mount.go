package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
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
	options := service.MountOptions{
		AllowOther: in.Bool("allow-other"), Temporary: in.Bool("temporary"), Background: in.Bool("daemon"),
		Past: pastSource{}, EchoArgs: []string{"mount", "--echo"},
	}
	serve := func() error {
		watchdog.pause() // a daemon must never enter its own mount
		return service.Serve(in.workspace, options, notify)
	}
	if options.Background {
		return serve()
	}
	if in.Bool("foreground") {
		if client, err := service.Connect(in.workspace, notify); !errors.Is(err, service.ErrNotMounted) {
			if err == nil {
				err = fmt.Errorf("%s is mounted already, by pid %d; `guardfs unmount` it first", text.Quote(in.workspace), client.Status.PID)
			}
			return err
		}
		bypassers := service.Bypassers(in.workspace)
		if err := in.checkSharersUnlessForced(bypassers); err != nil {
			return err
		}
		tellOfBypassers(bypassers)
		return serve()
	}
	client, bypassers, err := in.connectOrMount(options, in.checkSharersUnlessForced)
	if err != nil {
		return err
	}
	defer client.Close()
	tellOfBypassers(bypassers)
	tellOfVariables(service.PackageVariables(in.workspace))
	if in.wantsJSON() {
		return in.out.JSON(mountJSON{Workspace: in.workspace, Mounted: true, PID: client.Status.PID})
	}
	fmt.Fprintf(in.out, "guarding %s\n", text.Quote(in.workspace))
	return nil
}

func tellOfVariables(variables map[string]string) {
	settings := convert(slices.Sorted(maps.Keys(variables)), func(name string) string { return name + "=" + text.Quote(variables[name]) })
	if len(settings) > 0 {
		notify("no hard link can leave a mount, so before you add packages here, run: export " + strings.Join(settings, " "))
	}
}

// pastSource joins two packages that do not know each other.
type pastSource struct{}

func (pastSource) PastOf(store *journal.Store) service.Past { return restore.NewPast(store) }

type mountJSON struct {
	Workspace string `json:"workspace"`
	Mounted   bool   `json:"mounted"`
	PID       int    `json:"pid,omitempty"`
}

// connectOrMount joins the workspace's mount, and starts a daemon if it has none. It returns the processes
// that work beneath the mount, to which check may object.
func (in *invocation) connectOrMount(options service.MountOptions, check func([]service.Process) error) (*service.Client, []service.Process, error) {
	// Every mount starts as a temporary one, since it has to pass the check again: a program may open its database meanwhile.
	args := []string{"mount", "--daemon", "--temporary"}
	if options.AllowOther {
		args = append(args, "--allow-other")
	}
	// Another run may take its mount down between our starting and our joining it.
	for attempt := 0; attempt <= 20; attempt++ {
		client, err := service.Connect(in.workspace, notify)
		if errors.Is(err, service.ErrNotMounted) {
			err = service.CheckMountable(in.workspace)
		}
		if err != nil {
			return nil, nil, err
		}
		bypassers := service.Bypassers(in.workspace)
		if err = check(bypassers); client == nil {
			if err == nil {
				err = service.Start(append(args, "--", in.workspace))
			}
			if err != nil {
				return nil, nil, err
			}
			continue
		}
		if err == nil && options.AllowOther && !client.Status.AllowOther {
			err = fmt.Errorf("%s is mounted already, without --allow-other; `guardfs unmount` it first", text.Quote(in.workspace))
		}
		if err == nil && !options.Temporary {
			err = client.Stay()
		}
		if err != nil {
			client.Close()
			_ = service.UnmountIfIdle(in.workspace) // a mount that others use stays
			return nil, nil, err
		}
		return client, bypassers, nil
	}
	return nil, nil, errors.New("the workspace was unmounted each time that it came up; try again")
}
