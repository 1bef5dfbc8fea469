package intercept

import (
	"cmp"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/task"
	"guardfs/policy"
)

// under returns the checker with another task policy, or with nil none.
func (c *Checker) under(t *policy.Task) (_ *Checker, err error) {
	other := *c
	if other.task = nil; t != nil {
		other.task, err = task.Compile(t)
	}
	return &other, err
}

// contain has run show a watch what a call does, and reports what the task policy has against that. This comes
// after the call's own effects, so a block of the classifier keeps its code. With no task policy, the watch is nil.
func (c *Checker) contain(report func(effect.Effect), run func(*task.Watch)) {
	if c.task == nil {
		run(nil)
		return
	}
	watch := c.task.Watch(c.facts.Workspace)
	run(watch)
	if f, found := watch.Worst(); found {
		report(effect.Effect{Kind: effect.Hazard, Rule: f.Rule, Path: f.Path, Part: f.Part, Script: f.Script})
	}
}

func (c *Checker) watchEdits(watch *task.Watch, request Request, disk *place.Disk) {
	for _, edit := range request.Edits {
		watch.Observe(edit.effect(disk, request.Dir, c.facts.Home))
	}
}

// The kinds of stray.
const (
	StrayWriteOutside = "write-outside"
	// StrayBlocked is anything else that the task policy refuses.
	StrayBlocked = "blocked"
	// StrayUnrecognised is a program that was allowed only because nothing knows it, or a command that could not be read.
	StrayUnrecognised = "unrecognised"
)

// A Stray is a part of a call that went, or would have gone, beyond its task.
type Stray struct {
	Kind string      `json:"kind"`
	Code policy.Code `json:"code"`
	// Part is the piece of the command, and Script the file that holds it, if one does. An edit has neither.
	Part   string `json:"part,omitempty"`
	Script string `json:"script,omitempty"`
	// Path is where it reaches, with * or ... for what is not known.
	Path    string `json:"path,omitempty"`
	Program string `json:"program,omitempty"`
}

// Strays replays a call against the task policy, or with none against the empty one. It resolves
// paths among the files as they are now.
func (c *Checker) Strays(request Request) (strays []Stray) {
	watch, disk := cmp.Or(c.task, &task.Allowances{}).Watch(c.facts.Workspace), place.NewDisk(c.files)
	unread := func(rule string) {
		strays = append(strays, Stray{Kind: StrayUnrecognised, Code: c.facts.Rules.Find(rule).Code, Part: excerpt(request.Command)})
	}
	defer func() {
		if recover() != nil {
			unread("limits.internal")
		}
	}()
	c.follow(request, disk, watch, func(e effect.Effect) {
		if e.Kind == effect.Hazard && strings.HasPrefix(e.Rule, "limits.") {
			unread(e.Rule)
		}
	})
	c.watchEdits(watch, request, disk)
	for _, f := range watch.Findings {
		stray := Stray{Kind: StrayUnrecognised, Code: policy.AllowUnrecognised, Part: excerpt(f.Part), Script: f.Script, Path: excerpt(f.Path), Program: mark.Show(f.Program)}
		if f.Rule != "" {
			stray.Kind, stray.Code = StrayBlocked, c.facts.Rules.Find(f.Rule).Code
		} else if c.facts.Rules.Knows(f.Program) {
			continue
		}
		if f.Writes() {
			stray.Kind = StrayWriteOutside
		}
		strays = append(strays, stray)
	}
	return strays
}
