package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"guardfs/policy"
)

func TestTrustHoldsForOneContentInOneWorkspace(t *testing.T) {
	const loose = "paths.regenerable = ['/build']\nretention.days = 2\n"
	f := newFixture(t)
	f.write(files{policy.FileName: loose, "clone/" + policy.FileName: loose})
	must(t, os.Symlink(f.root, f.path("../alias")))
	isTrusted := func(workspace string) bool {
		p, err := policy.Load(f.path(workspace))
		must(t, err)
		return p.Sources[0].Trusted
	}

	file, record, err := policy.Trust(f.root)
	must(t, err)
	equal(t, "folder of the record", filepath.Dir(file), filepath.Join(f.home, ".local/state/guardfs/trust"))
	equal(t, "trusted before the record is written", isTrusted("."), false)
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, record, 0o600))

	p := f.load()
	equal(t, "regenerable", p.Regenerable, []string{"/build"})
	equal(t, "days", p.Retention.Days, 2)
	equal(t, "withheld", p.Withheld, []policy.Withheld{})
	equal(t, "trusted through a symlink", isTrusted("../alias"), true)
	equal(t, "trusted in another workspace", isTrusted("clone"), false)

	f.write(files{policy.FileName: loose + "\n"})
	equal(t, "trusted after an edit", isTrusted("."), false)

	f.write(files{policy.FileName: loose})
	t.Setenv("HOME", "")
	equal(t, "trusted with no HOME", isTrusted("."), false)
	t.Setenv("XDG_STATE_HOME", filepath.Join(f.home, ".local/state"))
	equal(t, "trusted with XDG_STATE_HOME", isTrusted("."), true)
}

func TestTrustRefusals(t *testing.T) {
	f := newFixture(t)
	refused := func(want string) {
		t.Helper()
		if _, _, err := policy.Trust(f.root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused("nothing to trust")
	f.write(files{policy.FileName: "retention.days = 0"})
	refused(".guardfs.toml:1: retention.days")
	f.write(files{policy.FileName: ""})
	t.Setenv("HOME", "")
	refused("set HOME or XDG_STATE_HOME")
}
