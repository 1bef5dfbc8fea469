package retention

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"guardfs/internal/disk"
)

const mib = 1 << 20

// A story is a made-up history, in which each call is a step unless it comes within together.
type story struct {
	Request
	changes []Change
	files   map[string]File
	// equal has the versions that share one content.
	equal  map[uint64]bool
	joined bool
	read   []uint64
}

func newStory() *story {
	s := &story{files: map[string]File{}, equal: map[uint64]bool{}}
	s.Days = 30
	return s.on(0)
}

func (s *story) on(days ...int) *story {
	for _, day := range days {
		s.Now = onDay(day)
		s.Calendar = s.Calendar.Use(s.Now)
	}
	return s
}

func (s *story) startStep() {
	s.Now = s.Now.Add(time.Second)
	s.Steps = append(s.Steps, Step{ID: uint64(len(s.Steps) + 1), End: Stamp{s.Calendar.Day(), disk.TimeOf(s.Now)}})
}

func (s *story) together(work func()) {
	s.startStep()
	s.joined = true
	work()
	s.joined = false
}

// do changes a file, which is there with that size if the story has not met it yet.
func (s *story) do(act Act, path string, size int64) {
	if !s.joined {
		s.startStep()
	}
	seq, step := uint64(len(s.changes)+1), &s.Steps[len(s.Steps)-1]
	change := Change{Step: step.ID, Seq: seq, Time: step.End.Time, Act: act, Path: path, Cache: strings.HasPrefix(path, "target/")}
	file, known := s.files[path]
	if !known {
		file = File{ID: disk.ID{Inode: seq}, Size: size}
	}
	if act != Creates {
		change.Found, change.Kept = file, true
	}
	if delete(s.files, path); act != Deletes {
		change.Left = File{file.ID, size, step.End.Time}
		s.files[path] = change.Left
	}
	s.changes, step.HoldsCache = append(s.changes, change), step.HoldsCache || change.Cache
}

func (s *story) remove(path string, size int64) { s.do(Deletes, path, size) }

func (s *story) rewrite(path string, size int64, times int) {
	for range times {
		s.do(Overwrites, path, size)
	}
}

func (s *story) checkpoint() {
	s.Checkpoints = append(s.Checkpoints, Checkpoint{"pin", disk.TimeOf(s.Now), uint64(len(s.Steps) + 1)})
}

// warn has the person warned of all so far, a weekend ago.
func (s *story) warn() {
	s.Warning = Warning{UpTo: uint64(len(s.changes)), Told: &Stamp{s.Calendar.Day(), disk.TimeOf(s.Now)}}
	s.on(3)
}

func (s *story) Changes(to []Change, step uint64) ([]Change, error) {
	s.read = append(s.read, step)
	return append(to, slices.DeleteFunc(slices.Clone(s.changes), func(c Change) bool { return c.Step != step })...), nil
}

func (s *story) Shares(order []*Version) (shares []int64, _ error) {
	sharing := len(s.equal)
	for _, v := range order {
		if shares = append(shares, v.Found.Size); s.equal[v.Seq] {
			if sharing--; sharing > 0 {
				shares[len(shares)-1] = 0
			}
		}
	}
	return shares, nil
}

func names(versions []*Version) string {
	var names []string
	for _, v := range slices.SortedFunc(slices.Values(versions), func(a, b *Version) int { return int(a.Seq) - int(b.Seq) }) {
		names = append(names, fmt.Sprint(v.Path, "@", v.Step))
	}
	return strings.Join(names, " ")
}

func TestChoice(t *testing.T) {
	mixed := func(s *story) {
		s.remove("notes", 10*mib)
		s.rewrite("draft", 10*mib, 1)
		s.remove("dist/app", 10*mib)
		s.rewrite("db", 10*mib, 3)
		s.remove("target/lib", 10*mib)
		s.remove("newest", 10*mib)
	}
	urgent := func(want, share int64) Shortage { return Shortage{Want: want, Least: want, Urgent: true, Share: share} }
	for name, c := range map[string]struct {
		tell        func(*story)
		goes, waits string
	}{
		"caches go first":       {func(s *story) { mixed(s); s.warn(); s.Quota = 70 * mib }, "target/lib@7", ""},
		"then in-between":       {func(s *story) { mixed(s); s.warn(); s.Quota = 60 * mib }, "db@5 target/lib@7", ""},
		"then build products":   {func(s *story) { mixed(s); s.warn(); s.Quota = 50 * mib }, "dist/app@3 db@5 target/lib@7", ""},
		"then overwritten ones": {func(s *story) { mixed(s); s.warn(); s.Quota = 20 * mib }, "draft@2 dist/app@3 db@4 db@5 db@6 target/lib@7", ""},
		"and last the deleted":  {func(s *story) { mixed(s); s.warn(); s.Quota = 10 * mib }, "notes@1 draft@2 dist/app@3 db@4 db@5 db@6 target/lib@7", ""},
		"on the first day":      {func(s *story) { mixed(s); s.Quota = 50 * mib }, "db@5", "dist/app@3 target/lib@7"},
		"with nobody warned":    {func(s *story) { mixed(s); s.on(3); s.Quota = 50 * mib }, "db@5 target/lib@7", "dist/app@3"},

		"the newest loss stays over the quota": {func(s *story) {
			s.together(func() { s.remove("data", 50*mib); s.remove("key", 7); s.remove("target/lib", 9*mib) })
			s.warn()
			s.Quota = mib
		}, "", ""},
		"also after a routine edit and a build": {func(s *story) {
			s.remove("data", 50*mib)
			s.rewrite("main.c", 100, 1)
			s.remove("main.o", 100)
			s.warn()
			s.Quota = mib
		}, "", ""},
		"a small file does not go for a large newest loss": {func(s *story) {
			s.remove("small", 9)
			s.remove("large", 50*mib)
			s.warn()
			s.Quota = mib
		}, "", ""},
		"nor along with an older one": {func(s *story) {
			s.rewrite("notes", 9, 5)
			s.remove("small", 9)
			s.together(func() { s.remove("large", 50*mib); s.remove("key", 7) })
			s.remove("newest", 9)
			s.warn()
			s.Quota = mib
		}, "large@7", ""},
		"beside a large newest loss the rest is still bounded": {func(s *story) {
			for _, name := range []string{"a", "b", "c", "d"} {
				s.remove(name, 2*mib)
			}
			s.remove("large", 50*mib)
			s.warn()
			s.Quota = 5 * mib
		}, "a@1 b@2", ""},
		"what shares its bytes with the newest loss stays": {func(s *story) {
			s.remove("twin", 30*mib)
			s.remove("other", 10*mib)
			s.remove("newest", 30*mib)
			s.equal[1], s.equal[3] = true, true
			s.warn()
			s.Quota = 35 * mib
		}, "other@2", ""},
		"equal files go together": {func(s *story) {
			s.remove("a", 30*mib)
			s.remove("b", 30*mib)
			s.remove("newest", 9)
			s.equal[1], s.equal[2] = true, true
			s.warn()
			s.Quota = mib
		}, "a@1 b@2", ""},
		"what packing may shrink does not count yet": {func(s *story) {
			s.rewrite("db", 10*mib, 5)
			s.Quota, s.Unpacked = 20*mib, 40*mib
		}, "", ""},
		"thinning is sparsest in the past": {func(s *story) {
			s.rewrite("db", mib, 17)
			s.Disk = Shortage{Want: 9 * mib}
		}, "db@2 db@3 db@4 db@5 db@6 db@7 db@8 db@10 db@12", ""},
		"the version before a truncation is no in-between one": {func(s *story) {
			s.rewrite("db", mib, 2)
			s.rewrite("db", 10, 2)
			s.remove("newest", 9)
			s.Disk = Shortage{Want: 3 * mib}
		}, "db@2", "db@1 db@3 db@4"},
		"one long step can be thinned": {func(s *story) {
			s.together(func() { s.rewrite("db", mib, 4) })
			s.Disk = Shortage{Want: 9 * mib}
		}, "db@1 db@1", ""},

		"a checkpoint pins its own state from pressure": {func(s *story) {
			s.rewrite("db", mib, 2)
			s.checkpoint()
			s.rewrite("db", mib, 3)
			s.Disk = Shortage{Want: 9 * mib}
		}, "db@2 db@4", "db@1"},
		"and from age": {func(s *story) {
			s.remove("before", 9)
			s.checkpoint()
			s.rewrite("db", 9, 2)
			s.do(Creates, "made", 9)
			s.remove("made", 9)
			s.remove("there", 9)
			s.rewrite(".git/index", 9, 2)
			s.checkpoint()
			s.rewrite("db", 9, 2)
			s.on(1, 2).Days = 1
		}, "before@1 db@3 made@5 db@10", ""},
		"caches go after a day with no pressure": {func(s *story) { mixed(s); s.on(1, 2) }, "target/lib@7", ""},
		"but not for a holiday":                  {func(s *story) { mixed(s); s.on(1, 30) }, "", ""},

		"a low disk that thinning cannot help": {func(s *story) {
			s.rewrite("notes", 1000, 9)
			s.Disk = Shortage{Want: 400 * mib, Least: 20 * mib}
		}, "", ""},
		"a write takes young caches":              {func(s *story) { mixed(s); s.Disk = urgent(20*mib, 900*mib) }, "db@5 target/lib@7", ""},
		"but nothing if that is not enough":       {func(s *story) { mixed(s); s.Disk = urgent(30*mib, 900*mib) }, "", "dist/app@3 db@5 target/lib@7"},
		"nor a product that nobody was warned of": {func(s *story) { mixed(s); s.Disk = urgent(30*mib, 9*mib) }, "", "dist/app@3 db@5 target/lib@7"},
		"nor a source, nor the work of some minutes": {func(s *story) {
			s.do(Creates, "main.go", 10*mib)
			s.remove("main.go", 0)
			s.do(Creates, "results.csv", 10*mib)
			s.Now = s.Now.Add(5 * time.Minute)
			s.remove("results.csv", 0)
			s.remove("newest", 9)
			s.Disk = urgent(10*mib, mib)
		}, "", "main.go@2"},
		"nor what a recovery reads": {func(s *story) {
			mixed(s)
			s.Disk, s.Needed = urgent(10*mib, 900*mib), map[uint64]bool{7: true}
		}, "db@5", ""},
		"a large history gives up what the person was just warned of": {func(s *story) {
			mixed(s)
			s.warn()
			s.on(0).Disk = urgent(30*mib, 9*mib)
		}, "dist/app@3 db@5 target/lib@7", ""},
		"and files that came and went within a minute": {func(s *story) {
			s.remove("notes", 10*mib)
			for _, name := range []string{"a", "b"} {
				s.do(Creates, name, 10*mib)
				s.remove(name, 0)
			}
			s.Disk = urgent(10*mib, mib)
		}, "a@3", ""},
		"with some to spare, so that the disk is not full again at once": {func(s *story) {
			for _, name := range []string{"a", "b", "c", "d"} {
				s.do(Creates, name, 10*mib)
				s.remove(name, 0)
			}
			s.Disk = urgent(mib, mib)
			s.Disk.Spare = 15 * mib
		}, "a@2 b@4", ""},
	} {
		s := newStory()
		c.tell(s)
		plan, err := Choose(s, s.Request)
		if goes, waits := names(plan.Versions), names(plan.Waiting); err != nil || goes != c.goes || waits != c.waits {
			t.Errorf("%s: %q goes and %q waits (%v), want %q and %q", name, goes, waits, err, c.goes, c.waits)
		}
	}
}

func TestStepsAfterACheckpointKeepTheirRecords(t *testing.T) {
	s := newStory()
	s.remove("a", 9)
	s.checkpoint()
	s.remove("b", 9)
	s.on(1, 2).Days = 1
	if plan, err := Choose(s, s.Request); err != nil || !slices.Equal(plan.Steps, []uint64{1}) || plan.PinnedBy != "pin" {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestWithoutPressureOnlyWhatIsDueIsRead(t *testing.T) {
	s := newStory()
	s.remove("a", 9)
	s.on(1, 2).Days = 1
	s.rewrite("b", 9, 5)
	if _, err := Choose(s, s.Request); err != nil || !slices.Equal(s.read, []uint64{1}) {
		t.Errorf("it read the steps %v (%v)", s.read, err)
	}
}

func TestRoutineThinningIsMentionedOnceADay(t *testing.T) {
	s, notices := newStory(), Notices{}
	s.rewrite("new\nline", mib, 3)
	s.Disk = Shortage{Want: mib}
	plan, err := Choose(s, s.Request)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"1 in-between version (1.0 MiB: ", "", "2 in-between versions (2.0 MiB: "} {
		notices.NoteWent(plan.Versions)
		said := strings.Join(notices.Tell(Stamp{Day: Day(1 + i/2)}, false), "")
		if !strings.Contains(said, want) || (said == "") != (want == "") || strings.Contains(said, "\n") {
			t.Errorf("time %d: it says %q, want %q", i, said, want)
		}
	}
}
