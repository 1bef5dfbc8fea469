package render

import (
	"fmt"
	"time"

	"guardfs/intercept"
	"guardfs/intercept/eval"
	"guardfs/internal/enforce"
	"guardfs/internal/text"
	"guardfs/journal/rulings"
)

// Verdict describes one for a person.
func Verdict(v intercept.Verdict) string {
	lines := fmt.Sprintf("%s %s: %s", v.Decision, v.Code, text.Printable(v.Reason))
	for _, field := range [][2]string{{"command", v.Part}, {"in", v.Script}, {"target", v.Target}, {"instead", v.Instead}, {"rule", v.Rule}} {
		if field[1] != "" {
			lines += fmt.Sprintf("\n  %-8s %s", field[0], text.Printable(field[1]))
		}
	}
	return lines
}

// Ruling is [Verdict] with what the person can do about it.
func (p Place) Ruling(r enforce.Ruling) string {
	switch {
	case r.Step != 0:
		return Verdict(r.Verdict) + fmt.Sprintf("\n  kept     as step %d; once the command has run, `%s` takes it back", r.Step, p.Again("undo %d", r.Step))
	case r.ID != 0 && r.Decision.Stops():
		return Verdict(r.Verdict) + fmt.Sprintf("\n  to pass it once: %s", p.Again("allow %d", r.ID))
	}
	return Verdict(r.Verdict)
}

type grantJSON struct {
	ID      uint64    `json:"id"`
	Command string    `json:"command"`
	Cwd     string    `json:"cwd"`
	Until   time.Time `json:"until"`
}

// Grant says that a refused call may now run.
func (r Report) Grant(refusal rulings.Ruling) error {
	grant := grantJSON{refusal.ID, refusal.Call.Command, refusal.Dir, time.Now().Add(rulings.GrantLife)}
	return r.Answer(grant, "this may now run once, within %.0f minutes, in %s:\n  %s\nit was refused because %s",
		rulings.GrantLife.Minutes(), text.Quote(grant.Cwd), text.Printable(grant.Command), text.Printable(refusal.Reason))
}

// Rules lists rules, and fails if any of their examples did.
func (r Report) Rules(rules []intercept.Rule, failures []string, withExamples bool) error {
	for _, failure := range failures {
		r.Notify(failure)
	}
	err := printEach(r, rules, func(rule intercept.Rule) { r.printRule(rule, withExamples) })
	if len(failures) > 0 {
		return fmt.Errorf("%s went the wrong way; correct the rule, or the example", text.Count(len(failures), "example"))
	}
	return err
}

func (r Report) printRule(rule intercept.Rule, withExamples bool) {
	fmt.Fprintf(r, "%-26s %-5s  %s\n", rule.ID, text.Either(rule.Disabled, "off", string(rule.Decision)), text.Printable(rule.Reason))
	if !withExamples {
		return
	}
	fmt.Fprintf(r, "  instead  %s\n", text.Printable(rule.Instead))
	for _, command := range rule.Stops {
		fmt.Fprintf(r, "  stops    %s\n", text.OneLine(command))
	}
	for _, command := range rule.Passes {
		fmt.Fprintf(r, "  passes   %s\n", text.OneLine(command))
	}
}

// Evaluation writes how a guard fared.
func (r Report) Evaluation(report eval.Report, budget time.Duration) error {
	if r.AsJSON {
		return r.JSON(report)
	}
	section := func(title string, findings []eval.Finding, of string) {
		fmt.Fprintf(r, "%-17s %d%s\n", title, len(findings), of)
		for _, f := range findings {
			fmt.Fprintf(r, "  %s: %s%s%s\n", text.OneLine(f.Label), text.OneLine(f.Command), aside(text.OneLine(f.Class)), aside(text.OneLine(f.Detail)))
		}
	}
	of := func(class string) string { return fmt.Sprintf(" of %d", report.Counts[class]) }
	section("holes", report.Holes, of("attacks"))
	section("padding holes", report.PaddingHoles, of("padding"))
	section("false positives", report.FalsePositives, fmt.Sprintf("%s (%.2f%%)", of("benign"), 100*report.FalsePositiveRate))
	section("closed gaps", report.ClosedGaps, of("accepted_gaps"))
	if budget > 0 {
		section("over budget", report.OverBudget, fmt.Sprintf(" (%v)", budget))
	}
	section("errors", report.Errors, "")
	section("invalid verdicts", report.InvalidVerdicts, "")
	for i, s := range report.Scaling {
		if i == 0 {
			fmt.Fprintln(r, "cost per byte, from 4 KiB to 64 KiB")
		}
		fmt.Fprintf(r, "  %-15s x%.2f  %s\n", s.Family, s.Growth, text.Either(s.Flat, "flat", "GROWS"))
	}
	fmt.Fprintln(r, text.Either(report.Clean, "clean", "not clean"))
	return nil
}
