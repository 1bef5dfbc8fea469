package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/policy"
)

func confineFlag() cli.Flag {
	return &cli.BoolFlag{Name: "confine", Usage: "have the kernel refuse writes outside the workspace, but for temp folders, caches and the agent's state"}
}

// checkConfinable comes before the mount, so that a refusal leaves nothing behind.
func (in *invocation) checkConfinable() error {
	if !in.Bool("confine") {
		return nil
	}
	return service.CheckConfinable()
}

// applyConfinement prepares what --confine asks for, and marks the session's policy.
func (in *invocation) applyConfinement(client *service.Client, effective *policy.Policy) error {
	if in.Bool("confine") {
		if err := client.Confine(in.Args().Slice(), effective, notify); err != nil {
			return fmt.Errorf("%w; the command was not run", err)
		}
	}
	// No process can leave its confinement or widen it, whatever the files say by now.
	if outer := client.Status.Policy.Confine; outer.Active {
		effective.Confine = outer
	}
	return nil
}

// describeConfinement gives the lines of `guardfs policy`.
func describeConfinement(c policy.Confinement) string {
	var written strings.Builder
	lines := func(label, format string, values []string) {
		for _, value := range values {
			fmt.Fprintf(&written, "%-12s "+format+"\n", label, text.Quote(value))
		}
	}
	if c.Active {
		fmt.Fprintf(&written, "%-12s %s\n", "confined", "the kernel refuses writes outside the workspace, but for terminals, /dev/null and these")
		lines("writable", "%s", c.Granted)
	} else {
		lines("writable", "%s, under `run --confine`", c.Writable)
		lines("writable", "the state of %s, under `run --confine`", c.Agents)
	}
	return written.String()
}
