package policy_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"guardfs/policy"
)

func TestPatterns(t *testing.T) {
	for _, test := range []struct {
		pattern  string
		hit, not []string
	}{
		{".env", []string{".env", "api/.env", ".env/key"}, []string{"", ".envrc", "x.env"}},
		{"/data", []string{"data", "data/a/b"}, []string{"src/data", "database"}},
		{"data/", []string{"data", "src/data", "src/data/x"}, []string{"data2"}},
		{"db/prod", []string{"db/prod", "db/prod/x"}, []string{"db", "app/db/prod"}},
		{"*.pem", []string{"a.pem", ".pem", "k/\xff\xfe.pem", "a\nb.pem", "\xff/密钥.pem"}, []string{"a.pem2", "a.PEM"}},
		{"/src/*.go", []string{"src/a.go"}, []string{"src/x/a.go"}},
		{"a/**/z", []string{"a/z", "a/b/c/z", "a/b/z/y"}, []string{"a/b", "x/a/z"}},
		{"**/db/prod", []string{"db/prod", "db/db/prod"}, []string{"db"}},
		{"logs/**", []string{"logs", "logs/a/b"}, []string{"logs2", "x/logs/a"}},
		{"*.{pem,key}", []string{"a.key", "x/a.pem"}, []string{"a.crt"}},
		{`\[id\].tsx`, []string{"pages/[id].tsx"}, []string{"pages/i.tsx"}},
		{"**", []string{"a", "a/b"}, []string{""}},
	} {
		p := &policy.Policy{Keep: []string{test.pattern}, Protect: []string{test.pattern}}
		for _, path := range test.hit {
			if !p.Keeps(path) || !p.Protects(path) {
				t.Errorf("%q should cover %q", test.pattern, path)
			}
		}
		for _, path := range test.not {
			if p.Keeps(path) || p.Protects(path) {
				t.Errorf("%q should not cover %q", test.pattern, path)
			}
		}
	}
}

func TestOnlyTheStoreIsProtectedByDefault(t *testing.T) {
	for path, want := range map[string]bool{
		".guardfs": true, ".guardfs/journal": true,
		"": false, ".guardfs.toml": false, "sub/.guardfs": false, ".git": false,
	} {
		if got := policy.Default().Protects(path); got != want {
			t.Errorf("Protects(%q) = %t", path, got)
		}
	}
}

func TestProtectsDoesNotAllocate(t *testing.T) {
	for _, p := range []*policy.Policy{policy.Default(), {Protect: []string{".env", "/db/**/*.sqlite"}}} {
		if n := testing.AllocsPerRun(10, func() { p.Protects("src/deep/er/main.go") }); n != 0 {
			t.Errorf("%v allocations with patterns %q", n, p.Protect)
		}
	}
}

// The journal stores this form, so it must stay readable.
func TestJSON(t *testing.T) {
	const stored = `{"keep":["data"],"regenerable":[],"protect":["*.pem"],` +
		`"retention":{"days":30,"max_bytes":5368709120},"rules":{"packs":[],"disable":[]},` +
		`"sources":[{"path":"/w/.guardfs.toml","scope":"workspace","trusted":false}],` +
		`"withheld":[{"key":"retention.days","value":"1","line":4}]}`
	want := policy.Default()
	want.Keep, want.Protect = []string{"data"}, []string{"*.pem"}
	want.Sources = []policy.Source{{Path: "/w/.guardfs.toml", Scope: "workspace"}}
	want.Withheld = []policy.Withheld{{Key: "retention.days", Value: "1", Line: 4}}

	encoded, err := json.Marshal(want)
	must(t, err)
	for _, text := range []string{stored, string(encoded)} {
		got := policy.Default()
		must(t, json.Unmarshal([]byte(text), got))
		if !reflect.DeepEqual(got, want) || !got.Protects("a/b.pem") {
			t.Errorf("%s is decoded as %+v", text, got)
		}
	}
}
