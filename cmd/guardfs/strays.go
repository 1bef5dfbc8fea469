package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"guardfs/intercept"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
)

// A replay is one command of a session, wherever it was recorded.
type replay struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Session string    `json:"session"`
	Command string    `json:"command"`
	// Stopped means that it was refused, or left to the person.
	Stopped bool `json:"stopped"`

	request   intercept.Request
	decision  policy.Decision
	workspace string
}

type strayJSON struct {
	replay
	intercept.Stray
}

func (in *invocation) listStrays(t trail, s sieve) error {
	// Only the task policy counts, and only the session's own: today's files would be a guess.
	frozen, err := workspace.FrozenPolicy(s.session)
	if err != nil {
		return fmt.Errorf("the policy of session %s cannot be read: %w; `guardfs fsck` checks the journal", s.session.ID, err)
	}
	effective := policy.Default()
	effective.Task, effective.Rules.Packs = frozen.Task, frozen.Rules.Packs
	replays, found, checkers := in.replaysOf(t, s), 0, map[string]*intercept.Checker{}
	for _, r := range replays {
		// The store may since have been copied elsewhere, as the artifact of a job.
		if checkers[r.workspace] == nil {
			var err error
			if checkers[r.workspace], err = intercept.New(intercept.Environment{Workspace: r.workspace, Mounted: true, Policy: effective}); err != nil {
				return err
			}
		}
		strays := checkers[r.workspace].Strays(r.request)
		if len(r.request.Edits) == 0 && !journal.IsWhole(r.Command) {
			strays = append(strays, intercept.Stray{Kind: intercept.StrayUnrecognised, Code: policy.AllowUnrecognised, Part: "(not stored whole)"})
		}
		for _, stray := range strays {
			if found++; in.wantsJSON() {
				if err := in.out.JSON(strayJSON{r, stray}); err != nil {
					return err
				}
				continue
			}
			fmt.Fprintf(in.out, "%-8s %-13s %-7s %s  %s", r.ID, stray.Kind, text.Either(r.Stopped, "stopped", "ran"), stray.Code, text.OneLine(cmp.Or(stray.Part, r.Command)))
			if stray.Path != "" {
				fmt.Fprintf(in.out, "  (%s)", text.Printable(stray.Path))
			}
			fmt.Fprintln(in.out)
		}
	}
	if against := "its task policy"; !in.wantsJSON() {
		if frozen.Task == nil {
			against = "the empty task policy, since it had none"
		}
		notify(fmt.Sprintf("%s in %s of session %s, against %s", text.Count(found, "stray"), text.Count(len(replays), "command"), s.session.ID, against))
	}
	return nil
}

// replaysOf also takes the commands that no hook saw: those of steps, and the session's own. They are taken to have begun where it did.
func (in *invocation) replaysOf(t trail, s sieve) (replays []replay) {
	known := map[string]bool{}
	add := func(r replay, agentSession string) {
		if s.passes(entry{Session: r.Session, AgentSession: agentSession, Time: r.Time, Decision: r.decision}) {
			replays, known[r.Command] = append(replays, r), true
		}
	}
	for _, r := range t.rulings {
		if r.Question {
			continue
		}
		request := intercept.Request{Dir: r.Dir, Edits: convert(r.Edits, func(path string) intercept.Edit { return intercept.Edit{Path: path} })}
		if len(r.Edits) == 0 {
			request.Command = r.Call.Command
		}
		add(replay{strconv.FormatUint(r.ID, 10), r.Time.Time(), r.Call.Session, r.Call.Command, r.Decision.Stops(), request, r.Decision, cmp.Or(r.Workspace, in.workspace)}, r.Call.Conversation)
	}
	unchecked := func(id, session, command string, at time.Time) {
		if !known[command] && command != "" {
			add(replay{id, at, session, command, false, intercept.Request{Dir: cmp.Or(s.session.Dir, in.workspace), Command: command}, policy.Allow, cmp.Or(s.session.Workspace, in.workspace)}, "")
		}
	}
	for _, step := range t.steps {
		if (step.Agent == "" || step.Agent == journal.ByCheck) && !step.Kind.Recovers() {
			unchecked(fmt.Sprint(stepPrefix, step.ID), step.Session, step.Command, step.Start.Time())
		}
	}
	// The session of a conversation or of a mount is named, not started, by its command.
	if s.session.Dir != "" {
		unchecked(s.session.ID, s.session.ID, s.session.Command, s.session.Start.Time())
	}
	slices.SortStableFunc(replays, func(a, b replay) int { return a.Time.Compare(b.Time) })
	return replays
}
