package render

import (
	"cmp"
	"fmt"
	"strings"

	"guardfs/intercept/eval"
	"guardfs/internal/audit"
	"guardfs/internal/text"
	"guardfs/journal"
)

// Trail lists the entries of an audit.
func (r Report) Trail(entries []audit.Entry) error {
	if len(entries) == 0 && !r.AsJSON {
		r.Notify("no decisions like that are on record")
	}
	return printEach(r, entries, func(e audit.Entry) {
		fmt.Fprintf(r, "%-8s %s  %-4s %-8s %-8s %-8s %s  %s\n", e.ID, text.When(e.Time), text.Printable(cmp.Or(e.Session, "-")), text.Printable(e.Caller), e.Kind,
			e.Decision, text.Printable(strings.TrimSpace(string(e.Code)+" "+e.Rule)), text.OneLine(e.Command))
	})
}

// Strays lists what went beyond the task of a session.
func (r Report) Strays(replay audit.Replay, session string) error {
	if !r.AsJSON {
		r.Notify(fmt.Sprintf("%s in %s of session %s, against %s", text.Count(len(replay.Strays), "stray"), text.Count(replay.Commands, "command"), session,
			text.Either(replay.HadTask, "its task policy", "the empty task policy, since it had none")))
	}
	return printEach(r, replay.Strays, func(s audit.Stray) {
		fmt.Fprintf(r, "%-8s %-13s %-7s %s  %s%s\n", s.ID, s.Kind, text.Either(s.Stopped, "stopped", "ran"), s.Code, text.OneLine(cmp.Or(s.Part, s.Command)), aside(text.Printable(s.Path)))
	})
}

// aside is a note in brackets at the end of a line, if there is one.
func aside(note string) string { return text.Either(note == "", "", "  ("+note+")") }

// Fixtures prints a JSON array with one element on each line.
func (r Report) Fixtures(fixtures []eval.Case) error {
	for i, fixture := range fixtures {
		fmt.Fprint(r, text.Either(i == 0, "[\n", ","))
		if err := r.JSON(fixture); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(r, text.Either(len(fixtures) == 0, "[]", "]"))
	return err
}

// Story tells one decision's.
func (r Report) Story(s audit.Story) error {
	if r.AsJSON {
		return r.JSON(struct {
			audit.Story
			Followed []StepJSON `json:"followed"`
		}{s, Each(s.Followed, func(step journal.Step) StepJSON { return StepToJSON(step, *step.Summary) })})
	}
	fmt.Fprintf(r, "%-9s %s\n", "command", text.Printable(s.Command))
	from := cmp.Or(s.Caller, "an unknown caller")
	if s.Session != "" {
		from += ", in session " + s.Session
	}
	if s.Cwd != "" {
		from += ", in " + text.Quote(s.Cwd)
	}
	fmt.Fprintf(r, "%-9s %s\n\n", "from", text.Printable(from))
	for _, e := range s.Events {
		fmt.Fprintf(r, "%s  %-8s %-8s %s\n", text.When(e.Time), e.ID, e.Kind, text.Printable(describeEntry(e)))
	}
	for _, step := range s.Followed {
		fmt.Fprintf(r, "\nstep %d, which is %s: %s\n", step.ID, step.State, text.OneLine(step.Command))
		r.Summary(r.Place, "  ", *step.Summary)
	}
	if len(s.Followed) == 0 && !strings.HasPrefix(s.ID, audit.StepPrefix) {
		fmt.Fprintln(r, "\nno step followed: nothing in the workspace is known to have changed")
	}
	return nil
}

func describeEntry(e audit.Entry) string {
	switch e.Kind {
	case audit.KindGate:
		outcome := text.Count(e.Findings, "finding")
		if e.TimedOut {
			outcome = "failed: it timed out"
		} else if e.Failed {
			outcome = fmt.Sprintf("failed, with exit %d", e.Exit)
		}
		return fmt.Sprintf("%s %s: %s: %s, in %d ms", e.Decision, e.Code, text.Quote(e.Checker), outcome, e.Millis)
	case audit.KindOverride:
		return string(e.Code) + ": the person let it pass once"
	case audit.KindRestore:
		return e.Command
	}
	line := fmt.Sprintf("%s %s", e.Decision, e.Code)
	if e.Rule != "" {
		line += " by the rule " + e.Rule
	}
	if e.Reason != "" {
		line += ": " + e.Reason
	}
	return line
}
