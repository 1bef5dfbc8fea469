//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A store of each format that was ever written opens whole. testdata/stores/make.sh made them.
func TestStoresOfEveryFormat(t *testing.T) {
	archives, err := filepath.Glob("../../testdata/stores/format-*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatalf("no stores found: %v", err)
	}
	for format := 1; format <= len(archives); format++ {
		for _, mounted := range []bool{false, true} {
			t.Run(fmt.Sprintf("format %d, mounted %t", format, mounted), func(t *testing.T) {
				r := newRig(t)
				archive, err := filepath.Abs(fmt.Sprintf("../../testdata/stores/format-%d.tar.gz", format))
				r.check(err)
				r.run("tar", "--no-same-owner", "--xattrs", "--warning=no-timestamp", "-xpzf", archive)
				r.expect(0, "5 steps and 6 versions: 0 problems", "fsck")
				r.expect(0, `(?s)^5 .*RESTORABLE  guardfs undo\n.*\n4 .*RESTORED +rm secret\n.*\n3 .*RESTORABLE  echo oops.*\n2 .*RESTORABLE  rm -r src\n.*\n1 .*PURGED +rm old\n`, "log")
				if mounted {
					r.mount()
				}
				if os.Geteuid() == 0 {
					r.guardfs("undo", "--since", "start")
				} else { // the files on record were root's
					r.expect(exitConflict, "only root can give it back its owner", "undo", "--since", "start")
				}
				const want = "README.md big.log notes secret src\n" +
					"readme\nnotes\nsecret\nmain\nodd\n" +
					"src 750\nsrc/empty 755\nnotes 644\n" +
					"300000\n2 1000000000.500000000\nmain.go\nkept"
				got := r.sh(`echo $(ls); cat README.md notes secret src/twin src/odd*; stat -c '%n %a' src src/empty notes
					stat -c %s big.log; stat -c '%h %.9Y' src/main.go; readlink src/link; getfattr --only-values -n user.note src/main.go`)
				if got != want {
					t.Fatalf("got\n%s\nwant\n%s", got, want)
				}
				if _, err := os.Lstat(r.path("src/odd \xff\n名.txt")); err != nil {
					t.Fatal(err)
				}
			})
		}
	}
}
