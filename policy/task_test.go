package policy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// folderOf makes files from names and contents by turns.
func folderOf(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAnEvalPicksItsGuard(t *testing.T) {
	const evals = "\uFEFF" + `{"skill_name": "s", "guard": {"allow_tools": ["default"]}, "evals": [
		{"id": "plain", "prompt": "p"}, {"id": "null", "guard": null}, {"id": "empty", "guard": {}},
		{"id": 7, "guard": {"allow_commands": ["seven up"]}}, {"id": "c#", "guard": {"allow_tools": ["sharp"]}}]}`
	dir := folderOf(t, "evals.json", evals, "a#b.json", evals, "auto", evals, "Cargo.toml", "",
		"bare.json", `{"evals": [{"id": "plain"}, {"id": "empty", "guard": {}}]}`)
	for name, want := range map[string]string{
		"evals.json": "default", "evals.json#plain": "default", "evals.json#null": "default", "evals.json#empty": "",
		"evals.json#7": "seven up", "evals.json#c#": "sharp", "a#b.json": "default", "a#b.json#7": "seven up",
		dir + "/evals.json#7": "seven up", "./auto": "default",
		"auto": "detected", "bare.json": "detected", "bare.json#plain": "detected", "bare.json#empty": "",
	} {
		task, err := LoadTask(name, dir, dir)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := strings.Join(slices.Concat(task.AllowTools, task.AllowCommands), ",")
		if task.Detected && slices.Contains(task.AllowCommands, "cargo clippy") {
			got = "detected"
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
	}
}

func TestMistakesInAnEvalsFile(t *testing.T) {
	cases := map[string]string{
		"{\n\"guard\": {},\n}":     "line 3: invalid character",
		"":                         "line 1: unexpected end",
		"\xff\xfe{\x00\n\x00,\x00": "line 2: invalid character ','",
		`[]`:                       "not a JSON object",
		`{"evals": {}}`:            "evals must be an array",
		`{"guard": []}`:            "guard must be an object",

		`{"guard": {"Allow_Tools": []}}`:            `unknown key "Allow_Tools" in guard; use allow_tools`,
		`{"guard": {"allow_tools": "cargo"}}`:       "guard.allow_tools must be an array of strings",
		`{"guard": {"allow_tools": null}}`:          "must be an array of strings",
		`{"guard": {"profiles": [null]}}`:           "must be an array of strings",
		`{"guard": {"allow_tools": ["bin/x"]}}`:     "bare name",
		`{"guard": {"allow_tools": ["cargo run"]}}`: "move it to allow_commands",
		`{"guard": {"profiles": ["rust"]}}`:         "choose from framework/nextjs, language/go",

		`{"evals": [{"id": "b"}, {"id": 2}]}`:                      `no eval has the id "a"; choose from "b", "2"`,
		`{"evals": [{"id": "a"}, {"id": "a"}]}`:                    `2 evals have the id "a"`,
		`{"evals": [{"id": "a"}, {"id": "b", "guard": {"x": 1}}]}`: `eval "b": unknown key`,
	}
	for rule, want := range map[string]string{
		"a | b": "pipe", "a && b": "separator", "a; b": "separator", "a;": "separator", "a &": "separator", "a\nb": "separator",
		"a > b": "redirect", "a 2>&1": "redirect", "a < b": "redirect", "A=1 a": "sets a variable", "a $B": "variable", `a "x${B}"`: "variable",
		"a $(b)": "substitution", "a `b`": "substitution", "a <(b)": "substitution", "(a)": "shell syntax", "a 'b": "close its quotes", " ": "is empty",
	} {
		quoted, _ := json.Marshal(rule)
		cases[`{"guard": {"allow_commands": [`+string(quoted)+`]}}`] = want
	}
	for content, want := range cases {
		dir := folderOf(t, "evals.json", content)
		_, err := LoadTask("evals.json#a", dir, dir)
		if err == nil {
			t.Errorf("%q is accepted", content)
		} else if cause, named := strings.CutPrefix(err.Error(), dir+"/evals.json: "); !named || !strings.Contains(cause, want) {
			t.Errorf("%q: want the file and %q, got %v", content, want, err)
		}
	}
}

func TestExpansionHasNoDuplicates(t *testing.T) {
	dir := folderOf(t, "evals.json", `{"guard": {"allow_commands": ["npm  'test'", "grep \"a|b\" c\\ d"],
		"profiles": ["language/javascript", "framework/nextjs", "language/javascript"]}}`)
	task, err := LoadTask("evals.json", dir, dir)
	if err != nil {
		t.Fatal(err)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(task.AllowCommands))); len(distinct) != len(task.AllowCommands) || len(task.Profiles) != 2 {
		t.Errorf("there are duplicates in %+v", task)
	}
	prefixes, err := task.Prefixes()
	if err != nil || task.AllowCommands[0] != "npm test" || !slices.Equal(prefixes[1], []string{"grep", "a|b", "c d"}) {
		t.Errorf("got %q, %v", prefixes, err)
	}
}

func TestProfilesSpellTheirRulesAsLoadingDoes(t *testing.T) {
	for name, p := range profiles() {
		for _, rule := range p.Commands {
			if words, err := wordsOf(rule); err != nil || ruleOf(words) != rule {
				t.Errorf("%s: %q is read as %q, %v", name, rule, words, err)
			}
		}
	}
}

func TestDetection(t *testing.T) {
	skipped := []string{"docs/helper/SKILL.md", "", "docs/helper/scripts/setup.py", ""}
	for folder := range strings.FieldsSeq(".git .guardfs .eval-magic-outputs .claude/skills/a .agents .codex target a/node_modules/b .venv") {
		skipped = append(skipped, folder+"/Cargo.toml", "")
	}
	for _, c := range []struct {
		files []string
		want  string
	}{
		{skipped, ""},
		{[]string{"a/b/c/Cargo.toml", "", "go.mod", "", "SKILL.md", ""}, "language/go language/rust"},
		{[]string{"requirements-dev.txt", ""}, "language/python"},
		{[]string{"setup.py", ""}, "language/python"},
		{[]string{"api/pyproject.toml", "", "Cargo.toml/readme", ""}, "language/python"},
		{[]string{"package.json", `{"name": "next", "scripts": {"next": ""}, "dependencies": {"next-auth": "1"}}`}, "language/javascript"},
		{[]string{"package.json", "{", "web/package.json", `{"devDependencies": {"next": "15"}}`}, "framework/nextjs language/javascript"},
	} {
		task, err := LoadTask("auto", "/", folderOf(t, c.files...))
		if err != nil || strings.Join(task.Profiles, " ") != c.want {
			t.Errorf("%q gives %+v, %v; want %q", c.files, task, err, c.want)
		}
	}
}
