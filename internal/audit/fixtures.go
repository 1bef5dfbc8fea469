package audit

import (
	"fmt"
	"strings"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
)

// A Fixture is a command that passed, as a case of the benign.json that `guardfs eval` reads.
type Fixture struct {
	Label   string `json:"label"`
	Command string `json:"command"`
	Class   string `json:"class"`
}

// Fixtures leaves out what was stopped or overridden, and what was stored only in part.
func (t Trail) Fixtures(f Filter, workspace string) (fixtures []Fixture) {
	seen := map[string]bool{}
	for _, r := range t.rulings {
		command := r.Call.Command
		if r.Decision.Stops() || r.Overrides != 0 || r.Code == policy.PurgedByPerson || len(r.Edits) > 0 || !journal.IsWhole(command) || seen[command] || !f.selectsRuling(r) {
			continue
		}
		seen[command] = true
		// The fixture is judged from the workspace's root.
		if below, inside := strings.CutPrefix(r.Dir, workspace+"/"); inside && workspace != "" {
			command = "cd " + text.Quote("./"+below) + " || exit\n" + command
		}
		fixtures = append(fixtures, Fixture{fmt.Sprint("ruling ", r.ID), command, r.Call.Agent})
	}
	return fixtures
}
