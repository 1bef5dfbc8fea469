package main

import (
	"fmt"
	"strings"

	"guardfs/internal/text"
	"guardfs/policy"
)

// describeConfinement gives the lines of `guardfs policy`.
func describeConfinement(c policy.Confinement) string {
	var described strings.Builder
	lines := func(label, format string, values []string) {
		for _, value := range values {
			fmt.Fprintf(&described, "%-12s "+format+"\n", label, text.Quote(value))
		}
	}
	if c.Active {
		fmt.Fprintf(&described, "%-12s %s\n", "confined", "the kernel refuses writes outside the workspace, but for terminals, /dev/null and these")
		lines("writable", "%s", c.Granted)
	} else {
		lines("writable", "%s, under `run --confine`", c.Writable)
		lines("writable", "the state of %s, under `run --confine`", c.Agents)
	}
	return described.String()
}
