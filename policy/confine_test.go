package policy_test

import (
	"strings"
	"testing"

	"guardfs/policy"
)

func TestConfineSettingsWaitForTrust(t *testing.T) {
	f := newFixture(t)
	f.write(files{
		userFile:        "[confine]\nwritable = ['/srv/a/', '/srv/a']\nagents = ['codex']\n",
		policy.FileName: "[confine]\nwritable = ['/srv/a', '../other']\nagents = ['claude']\n",
	})
	p := f.load()
	equal(t, "confinement", p.Confine, policy.Confinement{Writable: []string{"/srv/a"}, Agents: []string{"codex"}})
	equal(t, "withheld", p.Withheld, []policy.Withheld{{Key: "confine.writable", Value: "../other", Line: 2}, {Key: "confine.agents", Value: "claude", Line: 3}})
}

func TestConfineMistakes(t *testing.T) {
	for setting, want := range map[string]string{
		`writable = [""]`:        "not a plain path",
		`writable = ["~"]`:       "not a plain path",
		`writable = ["$HOME/a"]`: "no pattern or variable",
		`writable = ["/srv/*"]`:  "no pattern or variable",
		`writable = [1]`:         "must hold strings",
		`agents = ["aider"]`:     "list its folders under writable",
		`active = true`:          "unknown key",
	} {
		f := newFixture(t)
		f.write(files{userFile: "[confine]\n" + setting})
		if _, err := policy.Load(""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}
