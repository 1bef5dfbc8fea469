//go:build linux

package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guardfs/internal/agents"
)

func (p *Plan) grantAgents(args, configured []string) {
	words := commandWords(args)
	started := agentOf(words)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{started}, configured...)))) {
		agent := agents.Named(name)
		state := agent.State
		at := func(inHome string) string { return locate(agent.Places(inHome, os.Getenv)...) }
		root := at(state.Root)
		if state.Root == "" || root == "" {
			continue
		}
		if state.Locks {
			p.offer(root, lockFolders, makeFolder)
		}
		p.offer(locate(state.JSON...), rewrite, makeFile("{}\n"))
		if variable := state.Databases; variable != "" {
			p.Env[variable] = locate("$"+variable, filepath.Join(root, "confined-sqlite"))
			p.offer(p.Env[variable], everything, makeFolder)
		}
		for folder := range strings.FieldsSeq(state.Whole) {
			p.offer(at(folder), everything, makeFolder)
		}
		for folder := range strings.FieldsSeq(state.Made) {
			p.offer(at(folder), 0, makeFolder)
		}
		for name := range strings.FieldsSeq(state.Folders) {
			p.offer(filepath.Join(root, name), everything, makeFolder)
		}
		for name := range strings.FieldsSeq(state.Files) {
			p.offer(filepath.Join(root, name), rewrite, makeFile(""))
		}
		if state.Login != "" {
			p.offer(filepath.Join(root, state.Login), rewrite, nil)
		}
		if name == started && agent.Clash != nil {
			if hint := agent.Clash(root, p.workspace, words); hint != "" {
				p.note("%s", hint)
			}
		}
	}
}

// commandWords returns a command's arguments, with a shell's -c string split up.
func commandWords(args []string) []string {
	shell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[0]))
	if shell && len(args) > 2 && strings.HasPrefix(args[1], "-") && strings.HasSuffix(args[1], "c") {
		return strings.Fields(args[2])
	}
	return args
}

// These start the program that a later argument names.
const launchers = "env exec nice nohup time timeout stdbuf node bun npx bunx pnpx"

// agentOf returns the agent that a command starts, or "". Only a program's place counts, so that
// `grep claude` opens nobody's state.
func agentOf(words []string) string {
	for _, word := range words {
		if word == "" || strings.ContainsAny(word[:1], "-0123456789") || strings.Contains(word, "=") {
			continue // a launcher's option, its time limit or an assignment
		}
		name, _, _ := strings.Cut(filepath.Base(word), "@") // an npm package's version
		name = strings.TrimSuffix(name, ".js")
		if slices.Contains(strings.Fields(launchers), name) {
			continue
		}
		for _, suffix := range []string{"-code", "-cli", "-ai"} { // as in the names of their npm packages
			name = strings.TrimSuffix(name, suffix)
		}
		if slices.Contains(agents.Confinable(), name) {
			return name
		}
		break
	}
	return ""
}
