package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/journal/layout"
)

// packagedVersion is set by scripts/package, through the linker.
var packagedVersion string

// unknownBuildTime keeps the library from taking the time of a file called guardfs in the current
// folder. In a mount that would cost every call a request, and in a frozen one it would hang.
var unknownBuildTime = time.Unix(0, 0)

// versionFlag stands in for the library's own, which needs the version worked out at every start.
func versionFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "version", Usage: "print the version, and how it was built", DisableDefaultText: true,
		Action: func(c *cli.Context, wanted bool) error {
			if !wanted {
				return nil
			}
			fmt.Fprintf(c.App.Writer, "guardfs %s (%s, %s/%s, store format %d)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH, layout.Format)
			return exit{code: 0}
		},
	}
}

// buildVersion falls back on what Go makes of the checkout: a tag, or a date and a commit.
func buildVersion() string {
	if packagedVersion != "" {
		return packagedVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "unversioned"
}
