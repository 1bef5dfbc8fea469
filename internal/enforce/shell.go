package enforce

import (
	"context"

	"guardfs/intercept"
	"guardfs/journal/rulings"
)

func (e Enforcer) typedLine(pid, line string) *call {
	return &call{
		records: records{Enforcer: e}, caller: shell,
		id: rulings.Call{Agent: rulings.ByShell, ID: pid}, request: intercept.Request{Dir: e.Dir, Command: line},
	}
}

// BeforeLine rules on a line that was typed in the shell with this pid. If the ruling is
// an `ask` and the person says yes, the shell calls again with its ID as approved.
func (e Enforcer) BeforeLine(ctx context.Context, pid, line string, approved uint64) (Ruling, error) {
	c := e.typedLine(pid, line)
	c.id.Ruling = approved
	return c.enforce(ctx, approved)
}

// AfterLine ends the step of the shell's line. Whatever is wrong, the next line's check says so.
func (e Enforcer) AfterLine(pid string) {
	if notice, _ := e.remount(); notice != "" {
		e.Notify(notice)
	}
	_, _ = e.typedLine(pid, "").conclude(true)
}
