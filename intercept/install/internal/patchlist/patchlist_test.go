package patchlist

import (
	"strings"
	"testing"
)

func TestRemoveUndoesInsert(t *testing.T) {
	const path = `/hé: "x" #y/plugin.mjs`
	for _, original := range []string{
		"", "\n", "# only a comment", "---\n", "[]\n", "\ufeff[]", "# é\n[ {id: é} ]\n",
		"- id: a\n  config: {key: !!js process.env.KEY} # why\n\n# end\n",
		"\ufeff- id: a\r\n  disabled: true\r\n",
		"  - insert:\n      - id: other\n        name: other",
		"- id: a\n  text: |\n    one\n    two\n",
		"- id: guardfs\n  config: {}\n",
	} {
		edited, err := Insert(original, "guardfs", "/old.mjs")
		if err == nil {
			edited, err = Insert(edited, "guardfs", path)
		}
		if err != nil || Has(original, "guardfs") || !Has(edited, "guardfs") || strings.Contains(edited, "old") {
			t.Errorf("%q became %q (%v)", original, edited, err)
			continue
		}
		if list, _ := parse(edited); member(find(list, "guardfs").plugin, "name").Value != path {
			t.Errorf("%q does not name the module", edited)
		}
		if got, err := Remove(edited, "guardfs"); got != original || err != nil {
			t.Errorf("%q became %q and then %q (%v)", original, edited, got, err)
		}
	}
}

func TestRemoveKeepsOtherPluginsOfTheRow(t *testing.T) {
	const before, after = "- insert:\n  - id: a\n    name: a\n", "  # about b\n  - id: b\n    name: b\n"
	if got, err := Remove(before+"  - id: guardfs\n    name: /g.mjs\n"+after, "guardfs"); got != before+after || err != nil {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, cause := range map[string]string{
		"- a\n- b\n- c: d: e\n":                   "line 3: mapping values",
		"a: b: c\n- d\n":                          "line 1: mapping values",
		"- a\n- caf\xe9 noir\n- b\n":              "line 2: invalid",
		"\nkey: value\n":                          "line 2: the file holds no list",
		"- a\n---\n- b\n":                         "line 2: a second document",
		"- a\n...\n":                              "line 1: a row cannot be added",
		"- a\n- insert: [{id: guardfs}, {id: b}]": "line 2: the row for guardfs cannot be told apart",
	} {
		if _, err := Insert(text, "guardfs", "/g.mjs"); err == nil || !strings.HasPrefix(err.Error(), cause) {
			t.Errorf("for %q the error is %v, want %q", text, err, cause)
		}
	}
}
