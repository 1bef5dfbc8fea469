package main

import "github.com/urfave/cli/v2"

func installVerb() *cli.Command { return &cli.Command{Name: "install", Hidden: true} }

func uninstallVerb() *cli.Command { return &cli.Command{Name: "uninstall", Hidden: true} }
