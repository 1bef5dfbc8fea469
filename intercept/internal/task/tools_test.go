package task

import (
	"slices"
	"strings"
	"testing"

	"guardfs/intercept/internal/options"
)

func TestTheTableIsConsistent(t *testing.T) {
	for _, tool := range tools().Tools {
		for name := range strings.FieldsSeq(tool.Names) {
			if tools().byName[name] != tool || options.Listed(tools().Everyday, name) {
				t.Errorf("%s is in the table twice", name)
			}
		}
		for _, r := range tool.Reaches {
			if r.Options+r.Variables+r.Settings == "" && r.From == 0 && !r.Last && !r.Here && !r.Required {
				t.Errorf("%s has a reach that can find nothing: %+v", tool.Names, r)
			}
			if !slices.Contains([]string{"", ruleWriteOutside, "task.other-repository", "task.remote-git"}, r.Rule) {
				t.Errorf("%s has a reach with the unknown rule %q", tool.Names, r.Rule)
			}
		}
	}
}
