package main

import "github.com/urfave/cli/v2"

func shellInitVerb() *cli.Command { return &cli.Command{Name: "shell-init", Hidden: true} }
