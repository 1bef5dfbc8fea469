//go:build linux

package e2e

import (
	"strings"
	"testing"
)

func TestOwnFilesAreWholeAcrossUserNamespaces(t *testing.T) {
	t.Parallel()
	got := guestRig(t, "")(`ann unshare --map-root-user ./guardfs -C ws rm public >&2; ann ./guardfs -C ws undo >&2
		ann ./guardfs -C ws rm private >&2; ann unshare --map-root-user ./guardfs -C ws undo >&2; stat -c '%u %a' ws/public ws/private`)
	if want := "65534 644\n65534 600\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUndoThatCannotGiveAnOwnerBackSaysSo(t *testing.T) {
	t.Parallel()
	got := guestRig(t, "")(`chown 0:0 ws/public; ann ./guardfs -C ws rm public >&2
		ann ./guardfs -C ws undo 2>&1 || echo "exit $?"; cat ws/public`)
	if !strings.Contains(got, "only root can give it back its owner") || !strings.HasSuffix(got, "exit 3\npublic\n") {
		t.Errorf("the file should be back, with its owner named as missing:\n%s", got)
	}
}
