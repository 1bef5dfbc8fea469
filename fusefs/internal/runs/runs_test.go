package runs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"guardfs/internal/proc"
)

// play takes a file of 100 bytes through "FROM-TO" (a write), "mFROM-TO" (a store to a map), "tSIZE", "sync"
// and "pause". It returns them with a "|" ahead of each that replaces a finished state, and "||" if it discards one.
func play(t *testing.T, script string) string {
	var p Progress
	now, size := time.Unix(1, 0), int64(100)
	words := strings.Fields(strings.ReplaceAll(script, "|", ""))
	for i, word := range words {
		e, err := Edit{Size: size, Mapped: word[0] == 'm', Truncates: word[0] == 't'}, error(nil)
		switch now = now.Add(time.Millisecond); {
		case word == "sync":
			p.Finished(now)
			continue
		case word == "pause":
			now = now.Add(Pause)
			continue
		case e.Truncates:
			_, err = fmt.Sscanf(word, "t%d", &e.From)
			e.To, size = e.From, e.From
		default:
			_, err = fmt.Sscanf(strings.TrimPrefix(word, "m"), "%d-%d", &e.From, &e.To)
			size = max(size, e.To)
		}
		if err != nil {
			t.Fatal(err)
		}
		loss := p.Judge(e, now)
		p.Note(e, loss, now)
		words[i] = strings.Repeat("|", int(loss)) + word
	}
	return strings.Join(words, " ")
}

func TestWhereAStateIsFinished(t *testing.T) {
	for name, want := range map[string]string{
		"saves that truncate first":       "t0 0-50 50-80 ||t0 0-60 ||t0",
		"saves that truncate last":        "0-40 40-80 t80 |0-40 40-70 t70 ||t0",
		"saves by one write":              "0-100 |0-100 |0-120",
		"a save that is cut back":         "t0 0-90 |t80 ||t10",
		"a synced save, and its tail":     "0-80 sync t80",
		"a pause before the tail":         "0-80 pause t80",
		"a header that comes last":        "t0 0-10 pause 10-90 0-10 90-95 4-8",
		"a slow copy in place":            "0-10 pause 10-20 sync 20-30 pause 30-200",
		"a log":                           "100-110 sync 110-120 pause 120-130",
		"scattered writes":                "50-60 10-20 50-60 0-10",
		"commits":                         "50-60 10-20 sync |50-60 10-20 sync |20-30 0-10",
		"a commit that begins by growing": "0-10 sync 100-110 |0-10 20-30",
		"updates with pauses":             "50-60 pause |50-60 10-20 pause |0-10",
		"a map":                           "m0-10 sync |m10-20 m50-60",
		"nothing of its own":              "sync pause 0-100",
	} {
		if got := play(t, want); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestAllowanceIsAShareOfTheTime(t *testing.T) {
	for _, cost := range []time.Duration{time.Microsecond, 30 * time.Millisecond, 5 * time.Second} {
		a, start := Allowance[int]{Share: 10, Advance: 2 * time.Second}, time.Unix(1, 0)
		counted := max(cost, leastCost)
		now, last := start, start
		var spent, longestWait time.Duration
		for ; now.Sub(start) < 10*time.Minute; now = now.Add(time.Millisecond) {
			if a.Allows(1, now) {
				a.Spend(1, now, now.Add(cost))
				spent, longestWait = spent+counted, max(longestWait, now.Sub(last))
				last, now = now, now.Add(cost)
			}
		}
		if want := time.Minute + a.Advance; spent < want-counted || spent > want+counted {
			t.Errorf("versions of %v took %v of ten minutes, want %v", cost, spent, want)
		}
		if want := 10*counted + 2*time.Millisecond; longestWait > want {
			t.Errorf("versions of %v were up to %v apart, want at most %v", cost, longestWait, want)
		}
		if !a.Allows(2, now) {
			t.Errorf("versions of %v used up another file's allowance", cost)
		}
	}
}

func TestAllowanceForgetsOnlyWhatIsPaid(t *testing.T) {
	a, now := Allowance[int]{Share: 10}, time.Unix(1, 0)
	a.Spend(-1, now, now.Add(time.Hour))
	for key := range 1000 {
		now = now.Add(time.Second)
		a.Spend(key, now, now)
	}
	if len(a.paid) > 100 || a.Allows(-1, now) {
		t.Errorf("%d are remembered, and the one in debt is allowed: %v", len(a.paid), a.Allows(-1, now))
	}
}

func TestPace(t *testing.T) {
	var p Pace
	now, first, second := time.Unix(1, 0), proc.Identity{PID: 1}, proc.Identity{PID: 2}
	work := func(by proc.Identity, after time.Duration, edits int) {
		for range edits {
			now = now.Add(after)
			p.Resume(by, now)
		}
	}
	keep := func(cost time.Duration) {
		p.Kept(now, now.Add(cost))
		now = now.Add(cost)
		p.BusyUntil(now)
	}
	expect := func(when string, inOneGo, canWait bool) {
		t.Helper()
		if p.InOneGo() != inOneGo || p.CanWait(now) != canWait {
			t.Errorf("%s: in one go is %v, and can wait is %v", when, p.InOneGo(), p.CanWait(now))
		}
	}
	work(first, 0, 1)
	keep(3 * time.Second)
	work(first, 100*time.Millisecond, 10)
	expect("after a slow version and a second of work", true, false)
	work(first, 100*time.Millisecond, 1000)
	expect("while it stays busy", false, false)
	work(first, 100*time.Millisecond, 500)
	expect("once the version is paid for", false, true)
	work(second, time.Hour, 1)
	keep(time.Second)
	expect("for another program", true, false)
	work(second, time.Second, 1)
	keep(time.Second)
	expect("for the state after one that it rested on", false, true)
	keep(time.Second)
	expect("for the next", false, false)
}
