package pack

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const buildSize = 300 << 10

// packAt stores a version of one path.
func (f *fixture) packAt(path string, content []byte) Key {
	f.Helper()
	d := f.describe(content)
	delete(f.want, d.Key)
	d.Path = path
	f.want[d.Key] = content
	w := f.NewWriter(f.Context())
	defer w.Close()
	f.check(errors.Join(w.Add(d, sparse(content)), w.Commit()))
	return d.Key
}

// builds stores versions that are alike all through, and share no chunk.
func (f *fixture) builds(count int) (keys []Key) {
	base := f.noise(buildSize)
	for range count {
		build := bytes.Clone(base)
		for at := 0; at < len(build); at += 2000 {
			copy(build[at:], f.noise(16))
		}
		keys = append(keys, f.packAt("app", build))
	}
	return keys
}

func (f *fixture) expectTidyChangesNothing() {
	f.Helper()
	before := f.paths()
	if f.check(f.Tidy(f.Context())); !slices.Equal(f.paths(), before) {
		f.Fatalf("%q became %q", before, f.paths())
	}
}

func TestAlikeVersionsAreCompressedTogetherOnce(t *testing.T) {
	f := newFixture(t)
	keys := f.builds(smallestGroup)
	early := f.open(keys[0])
	f.check(early.ReadFull(make([]byte, 10), 0))
	if f.check(f.Tidy(f.Context())); f.size() > buildSize*7/4 || f.UntidyBytes() > 0 {
		t.Fatalf("they take %d bytes, of which %d are untidy", f.size(), f.UntidyBytes())
	}
	f.check(f.read(early, keys[0]))
	f.expectTidyChangesNothing()
	f.loseIndex()
	f.expectExact()

	shares, err := f.Shares(f.Context(), keys)
	f.check(err)
	var sum int64
	for _, share := range shares {
		sum += share
	}
	if sum > f.size() || sum < f.size()*9/10 {
		t.Fatalf("the shares of %d bytes are %d", f.size(), shares)
	}

	secret := f.want[keys[0]][100_000:][:16]
	if !f.holds(secret) {
		t.Fatal("the search does not find what is there")
	}
	f.drop(keys[0])
	if f.check(f.Sweep(f.Context(), true)); f.holds(secret) {
		t.Fatal("an exact sweep left a part of a member")
	}
	f.expectExact()
}

func TestUnlikeVersionsStayApart(t *testing.T) {
	f := newFixture(t)
	for range smallestGroup {
		f.packAt("video", f.noise(buildSize))
	}
	f.expectTidyChangesNothing()
	if groups, err := f.groups(); len(groups) > 0 || err != nil {
		t.Fatalf("they are to be tried again: %v", err)
	}
}

func TestADamagedGroupIsLeftAsItIs(t *testing.T) {
	f := newFixture(t)
	f.builds(smallestGroup)
	data, err := os.ReadFile(f.paths()[0])
	f.check(err)
	data[len(data)/2]++
	f.check(os.WriteFile(f.paths()[0], data, 0o600))
	if f.expectTidyChangesNothing(); len(f.verify().Versions) != 1 {
		t.Fatalf("the damage is now %+v", f.verify())
	}
}

func TestGroupingThatIsCutShortIsMadeUpFor(t *testing.T) {
	f := newFixture(t)
	f.builds(smallestGroup)
	f.room = f.size() + buildSize
	if err := f.Tidy(f.Context()); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("with little room: %v", err)
	}
	f.room = 0
	// The first sync is that of the group's pack, so the old packs are still there.
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	f.SyncInOrder = func(int) error { cancel(); return nil }
	if err := f.Tidy(ctx); !errors.Is(err, context.Canceled) || f.UntidyBytes() == 0 {
		t.Fatalf("after a cancel: %v, with %d bytes to tidy", err, f.UntidyBytes())
	}
	f.expectExact()
	if f.check(f.Tidy(f.Context())); f.size() > buildSize*7/4 {
		t.Fatalf("they take %d bytes in the end", f.size())
	}
	f.expectExact()
}

func TestAMemberFreesItsShare(t *testing.T) {
	f := newFixture(t)
	keys := f.builds(smallestGroup)
	f.check(f.Tidy(f.Context()))
	for _, key := range keys {
		shares, err := f.Shares(f.Context(), []Key{key})
		f.check(err)
		before := f.size()
		f.drop(key)
		f.check(f.Sweep(f.Context(), true))
		if freed := before - f.size(); shares[0]-freed > buildSize/10 || f.size() == 0 && shares[0] < freed*9/10 {
			t.Errorf("version %d was to free %d bytes, and freed %d", key.Seq, shares[0], freed)
		}
	}
}
