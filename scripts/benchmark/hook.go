package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"
)

func init() {
	register("hook", "a hook call, beside an empty Go program and cc-safety-net", measureHook)
}

func measureHook(r *rig) {
	const calls, together = 20, 10
	mounted, unmounted := r.folder(), r.folder()
	r.sh(mounted, "git init -q")
	r.sh(unmounted, "git init -q")
	r.mount("guardfs", mounted, false)
	call := func(dir string, args ...string) (time.Duration, error) {
		hook := exec.CommandContext(r.ctx, args[0], args[1:]...)
		hook.Dir, hook.Stdin = dir, strings.NewReader(fmt.Sprintf(
			`{"hook_event_name":"PreToolUse","session_id":"s","cwd":%q,"tool_name":"Bash","tool_input":{"command":"git status && go test ./... | tail"}}`, dir))
		began := time.Now()
		err := hook.Run()
		return time.Since(began), err
	}
	contestants := []struct {
		name, dir string
		args      []string
		times     []time.Duration
	}{
		{name: "an empty Go program", dir: mounted, args: []string{"empty"}},
		{name: "guardfs, doing nothing but start", dir: mounted, args: []string{"guardfs", "shell-init", "zsh"}},
		{name: "guardfs hook, mounted", dir: mounted, args: []string{"guardfs", "hook", "claude"}},
		{name: "guardfs hook, not mounted", dir: unmounted, args: []string{"guardfs", "hook", "claude"}},
		{name: "cc-safety-net", dir: unmounted, args: []string{"cc-safety-net", "hook", "--claude-code"}},
	}
	for range calls * r.rounds {
		for i := range contestants {
			took, err := call(contestants[i].dir, contestants[i].args...)
			r.check(err)
			contestants[i].times = append(contestants[i].times, took)
		}
	}
	empty, peer := median(contestants[0].times), median(contestants[len(contestants)-1].times)
	for _, c := range contestants {
		took := median(c.times)
		r.report(c.name, "%s, %.1f times the empty program, %.2f times cc-safety-net", milliseconds(took), took.Seconds()/empty.Seconds(), took.Seconds()/peer.Seconds())
	}

	var all sync.WaitGroup
	failures, began := make([]error, together), time.Now()
	for i := range failures {
		all.Go(func() { _, failures[i] = call(unmounted, "guardfs", "hook", "claude") })
	}
	all.Wait()
	r.check(errors.Join(failures...))
	r.report("ten hooks at once, not mounted", "all done in %s", milliseconds(time.Since(began)))
}
