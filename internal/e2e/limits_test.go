//go:build linux

package e2e

import (
	"testing"
)

// A user namespace has limits of its own, so the machine's are left alone.
// Descriptor 9 leads beneath the mount.
const pastTheWatchLimit = `
mkdir watched late late/folder watched/folder
for name in edited removed forged replaced; do echo old > late/$name; done
echo old > watched/moved
ln -s old late/link
exec 9< .
real=/proc/self/fd/9
guardfs mount "$PWD" 9<&- > /dev/null 2>&1
trap 'cd /; guardfs unmount "$OLDPWD" 9<&- > /dev/null' EXIT
cd "$PWD"
ls -l watched > /dev/null # it takes the last mark but one, and its folder the last
cat watched/moved > /dev/null
mv watched/moved watched/folder late/folder
view() { (cd "$1"; find late -printf '%p %y %s %m %l\n' | sort; grep -r '' late | sort; test -e late/added || echo absent); }
view . > /dev/null
view . > /dev/null

echo new > $real/late/edited
echo new > $real/late/added
touch -r $real/late/forged ../then; echo new > $real/late/forged; touch -r ../then $real/late/forged
echo new > $real/late/other; mv $real/late/other $real/late/replaced
ln -sfn new $real/late/link
rm $real/late/removed $real/late/folder/moved
rmdir $real/late/folder/folder
chmod 700 $real/late/folder
sleep 0.5
for gone in removed folder/moved folder/folder; do test ! -e late/$gone || echo "$gone is still there"; done
view $real > ../real
view . | diff ../real - || true
`

func TestNothingIsStalePastTheWatchLimit(t *testing.T) {
	t.Parallel()
	const limit = "echo 3 > /proc/sys/user/max_fanotify_marks"
	r := newRig(t)
	if got := r.try("unshare", "-Urm", "sh", "-ec", limit+"; : <> /dev/fuse"); got.code != 0 {
		lacking(t, "no user namespace with a limit of its own: %v", got)
	}
	if stale := r.run("unshare", "-Urm", "sh", "-ec", limit+pastTheWatchLimit); stale != "" {
		t.Errorf("the mount differs from the real folder:\n%s", stale)
	}
}

func TestMoreFilesThanDescriptors(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh(`for d in $(seq 100); do mkdir -p tree/$d; for f in a b c; do echo $d$f > tree/$d/$f; done; done`)
	before := r.sh(`grep -r '' tree | sort`)
	r.run("sh", "-ec", `ulimit -n 96; cd /; guardfs mount "$0"`, r.dir)
	r.sh(`grep -r '' tree > /dev/null; rm -r tree`)
	r.run("sh", "-ec", `ulimit -n 96; guardfs undo`)
	if after := r.sh(`grep -r '' tree | sort`); after != before {
		t.Errorf("the tree came back as:\n%s", after)
	}
}
