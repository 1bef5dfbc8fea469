package install

import (
	"maps"
	"slices"
	"testing"

	"guardfs/internal/agents"
)

func TestEveryAgentHasAnAdapter(t *testing.T) {
	if rows, adapted := slices.Sorted(slices.Values(agents.Names())), slices.Sorted(maps.Keys(adapters)); !slices.Equal(rows, adapted) {
		t.Errorf("the table has %q, and there are adapters for %q", rows, adapted)
	}
	for _, name := range agents.Names() {
		if a := agents.Named(name); a.Protocol.Decision == "" || a.Protocol.Context == "" || a.Programs == nil || a.Hooks.User == "" || a.Skills.User == "" {
			t.Errorf("the row of %s needs its answers, a program, a hook file and a folder of skills", name)
		}
	}
}
