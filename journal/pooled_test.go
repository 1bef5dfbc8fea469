package journal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions"
)

const (
	bigSize = 1 << 20
	block   = 4096
)

// A bigFixture has one pooled file, and knows what each step's version must hold.
type bigFixture struct {
	*fixture
	path string
	want map[StepID][]byte
}

func newBigFixture(t *testing.T, path string) *bigFixture {
	size, always := versions.PooledSize, versions.AlwaysPool
	versions.PooledSize, versions.AlwaysPool = 1, true
	t.Cleanup(func() { versions.PooledSize, versions.AlwaysPool = size, always })
	f := &bigFixture{newFixture(t), path, map[StepID][]byte{}}
	f.check(os.MkdirAll(filepath.Dir(f.file()), 0o755))
	f.check(os.WriteFile(f.file(), noise(bigSize), 0o644))
	return f
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

func (f *bigFixture) file() string { return filepath.Join(f.dir, f.path) }

// overwrite adds a step, that long ago, which replaces some blocks.
func (f *bigFixture) overwrite(age time.Duration, first, count int) {
	id, err := f.StartStep(KindCommand, "", "write")
	f.check(err)
	f.want[id], err = os.ReadFile(f.file())
	f.check(err)
	file, err := os.OpenFile(f.file(), os.O_RDWR, 0)
	f.check(err)
	defer file.Close()
	_, err = Recorder{Store: f.Store, Step: id}.Modify(OpOverwrite, File{FD: int(file.Fd()), Path: f.path}, func() error {
		return disk.WriteAt(int(file.Fd()), noise(count*block), int64(first*block))
	})
	f.check(err)
	then := disk.TimeOf(time.Now().Add(-age))
	f.check(f.update(id, func(step *Step) { step.Start, step.End = then, then }))
}

func (f *bigFixture) read(id StepID) ([]byte, error) {
	changes, err := f.Changes(id, ^uint64(0), 1)
	if len(changes) == 0 {
		return nil, errors.Join(err, ErrNotFound)
	}
	content, err := f.OpenVersion(&changes[0])
	if err != nil {
		return nil, err
	}
	defer content.Close()
	out, err := os.Create(filepath.Join(f.TempDir(), "out"))
	f.check(err)
	defer out.Close()
	if err := content.CopyTo(int(out.Fd()), changes[0].Before.Size); err != nil {
		return nil, err
	}
	return os.ReadFile(out.Name())
}

func (f *bigFixture) expectExact(steps ...StepID) {
	f.Helper()
	for _, id := range steps {
		if got, err := f.read(id); err != nil || !bytes.Equal(got, f.want[id]) {
			f.Fatalf("the version of step %d is not as it was: %v", id, err)
		}
	}
}

func (f *bigFixture) poolFiles() []string {
	paths, _ := filepath.Glob(filepath.Join(f.Dir().Path(), "pools/*"))
	return paths
}

// inPools reports whether any pool holds these bytes.
func (f *bigFixture) inPools(data []byte) bool {
	return slices.ContainsFunc(f.poolFiles(), func(path string) bool {
		content, err := os.ReadFile(path)
		f.check(err)
		return bytes.Contains(content, data)
	})
}

// expectHeld allows for the indexes, and for the blocks that a file system needs itself.
func (f *bigFixture) expectHeld(foretold, want int64) {
	f.Helper()
	usage, err := f.Usage()
	f.check(err)
	const slack = 10 * block
	if usage.Bytes < want || usage.Bytes > want+slack || max(foretold-usage.Bytes, usage.Bytes-foretold) > slack {
		f.Fatalf("the store holds %d bytes, not %d; %d were foretold", usage.Bytes, want, foretold)
	}
}

func (f *bigFixture) problems(repair bool) (problems []Problem) {
	report, err := f.Check(f.Context(), repair)
	f.check(err)
	for _, finding := range report.Findings {
		problems = append(problems, finding.Problem)
	}
	return problems
}

func TestBlocksOutliveTheStepThatStoredThem(t *testing.T) {
	f := newBigFixture(t, "db")
	for _, age := range []time.Duration{40 * day, 9 * day, 8 * day, 7 * day} {
		f.overwrite(age, 0, 64)
	}
	const changed = 64 * block
	f.expectHeld(bigSize+3*changed, bigSize+3*changed)

	result, err := f.Expire(f.Context(), ExpireRequest{MaxAge: 30 * day, MaxBytes: bigSize + changed + changed/2})
	if f.check(err); result.Steps != 2 || f.inPools(f.want[2][:block]) {
		t.Fatalf("age and quota should each take a step, and its blocks: %+v", result)
	}
	f.expectHeld(result.Held, bigSize+changed)
	f.expectExact(3, 4)

	f.overwrite(2*day, 100, 1)
	f.expectExact(3, 4, 5)
	if result, err = f.Expire(f.Context(), ExpireRequest{MaxAge: day}); err != nil || len(f.poolFiles()) > 0 || f.isNewestOfAnything() {
		t.Fatalf("with every step expired, the pools are %q: %v", f.poolFiles(), err)
	}
	f.expectHeld(result.Held, 0)
	f.overwrite(0, 0, 1)
	f.expectExact(6)
}

func (f *bigFixture) isNewestOfAnything() bool {
	stat, err := disk.StatPath(f.Root(), f.path)
	f.check(err)
	return schema.Has(f.db, newestKey(stat.ID))
}

func TestPurgeDestroysOnlyItsOwnBlocks(t *testing.T) {
	f := newBigFixture(t, "secrets/db")
	f.overwrite(0, 0, 64)
	f.overwrite(0, 0, 64)
	f.check(os.Rename(f.file(), filepath.Join(f.dir, "public")))
	f.path = "public"
	f.overwrite(0, 0, 64)

	result, err := f.Purge(f.Context(), PurgeRequest{Paths: []string{"secrets"}})
	if f.check(err); result.Versions != 2 || f.inPools(f.want[1][:block]) || f.inPools(f.want[2][:block]) {
		t.Fatalf("purged blocks are still there: %+v", result)
	}
	f.expectHeld(result.Held, bigSize)
	f.expectExact(3)

	result, err = f.Purge(f.Context(), PurgeRequest{All: true})
	if f.check(err); len(f.poolFiles()) > 0 || result.Bytes < bigSize || f.problems(false) != nil {
		t.Fatalf("after purging all (%+v), the pools are %q", result, f.poolFiles())
	}
}

func TestDamagedPoolIsNeverPassedOff(t *testing.T) {
	f := newBigFixture(t, "db")
	f.overwrite(0, 0, 1)
	f.overwrite(0, 0, 1)
	fd, err := unix.Open(f.poolFiles()[0], unix.O_WRONLY, 0)
	f.check(err)
	f.check(errors.Join(disk.WriteAt(fd, []byte("scrawl"), 10), unix.Close(fd)))

	if _, err := f.read(1); !errors.Is(err, versions.ErrDamaged) {
		t.Fatalf("reading the damaged version gave %v", err)
	}
	f.overwrite(0, 0, 1)
	if f.expectExact(2, 3); len(f.poolFiles()) != 2 {
		t.Fatal("a pool that is in doubt was added to")
	}
	if got := f.problems(true); !slices.Equal(got, []Problem{ProblemAltered}) || f.problems(false) != nil {
		t.Fatalf("fsck found %q", got)
	}
	copy(f.want[1][10:], "scrawl")
	f.expectExact(1)

	for _, path := range f.poolFiles() {
		f.check(os.Truncate(path, block))
	}
	if got := f.problems(true); !slices.Equal(got, slices.Repeat([]Problem{ProblemMissing}, 3)) || f.problems(false) != nil {
		t.Fatalf("with the pools cut short, fsck found %q", got)
	}
}

func TestDamagedIndexCostsNoBlocks(t *testing.T) {
	f := newBigFixture(t, "db")
	f.overwrite(40*day, 0, 1)
	f.overwrite(0, 0, 1)
	index := filepath.Join(f.Dir().Path(), "quarantine/2/2b-db")
	whole, err := os.ReadFile(index)
	f.check(errors.Join(err, os.WriteFile(index, whole[1:], 0o600)))

	if _, err := f.Expire(f.Context(), ExpireRequest{MaxAge: 30 * day, MaxBytes: 1 << 30}); !errors.Is(err, versions.ErrDamaged) {
		t.Fatalf("the expiry gave %v", err)
	}
	if got := f.problems(true); !slices.Equal(got, []Problem{ProblemStranger, ProblemMissing}) {
		t.Fatalf("fsck found %q", got)
	}
	f.check(os.WriteFile(index, whole, 0o600))
	f.problems(true)
	f.expectExact(2)
}
