package main

import "github.com/urfave/cli/v2"

// Flags that several verbs share. Each verb needs an instance of its own.

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "say what would be done, and do nothing"}
}

func forceFlag(help string) cli.Flag { return &cli.BoolFlag{Name: "force", Usage: help} }
