package retention

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"guardfs/internal/text"
	"guardfs/policy"
)

// A Loss sums up the versions of one kind that go for one reason.
type Loss struct {
	Kind     Kind        `cbor:"1,keyasint"`
	Why      policy.Code `cbor:"2,keyasint"`
	Versions int         `cbor:"3,keyasint"`
	Bytes    int64       `cbor:"4,keyasint"`
	// Paths are the few that take the most room. More means that there are others.
	Paths []string `cbor:"5,keyasint,omitempty"`
	More  bool     `cbor:"6,keyasint,omitempty"`
	// Steps are those that the versions belong to, rising. No record has them.
	Steps []uint64 `cbor:"7,keyasint,omitempty"`
}

const listedPaths, namedPaths = 10, 3

// Losses sums versions up, cheapest kind first.
func Losses(versions []*Version) (losses []Loss) {
	type class struct {
		kind Kind
		why  policy.Code
	}
	groups := map[class][]*Version{}
	for _, v := range versions {
		groups[class{v.Kind, v.Why}] = append(groups[class{v.Kind, v.Why}], v)
	}
	for c, group := range groups {
		bytes, steps := map[string]int64{}, map[uint64]bool{}
		for _, v := range group {
			bytes[v.Path], steps[v.Step] = bytes[v.Path]+v.Found.Size, true
		}
		paths := slices.SortedFunc(maps.Keys(bytes), func(a, b string) int { return cmp.Or(cmp.Compare(bytes[b], bytes[a]), cmp.Compare(a, b)) })
		losses = append(losses, Loss{
			Kind: c.kind, Why: c.why, Versions: len(group), Bytes: Freed(group),
			Paths: paths[:min(len(paths), listedPaths)], More: len(paths) > listedPaths, Steps: slices.Sorted(maps.Keys(steps)),
		})
	}
	slices.SortFunc(losses, func(a, b Loss) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Why, b.Why)) })
	return losses
}

var kinds = [...]struct{ name, noun string }{
	WholeStep:  {"step", "version"},
	Cache:      {"cache", "cache file"},
	InBetween:  {"in_between", "in-between version"},
	Product:    {"product", "built or temporary file"},
	Superseded: {"overwritten", "overwritten version"},
	Final:      {"deleted", "deleted file"},
}

// String is the kind's name in JSON.
func (k Kind) String() string { return kinds[min(k, Final)].name }

// Describe says what the versions are, in a few words.
func (l Loss) Describe() string {
	var names []string
	for _, path := range l.Paths[:min(len(l.Paths), namedPaths)] {
		names = append(names, text.CutTo(text.Quote(path), 80))
	}
	if l.More || len(l.Paths) > namedPaths {
		names = append(names, "...")
	}
	return fmt.Sprintf("%s (%s)", text.Count(l.Versions, kinds[min(l.Kind, Final)].noun), strings.TrimSuffix(text.Size(l.Bytes)+": "+strings.Join(names, ", "), ": "))
}

// Cause words the reason.
func (l Loss) Cause() string {
	switch l.Why {
	case policy.ExpiredQuota:
		return "the history is over its quota"
	case policy.ExpiredDisk:
		return "the disk is low"
	}
	return text.Either(l.Kind == Cache, "regenerable, and past its day", "past its age")
}

func describe(losses []Loss) string {
	parts := make([]string, len(losses))
	for i, loss := range losses {
		parts[i] = loss.Describe()
	}
	return strings.Join(parts, " and ")
}

// A Warning says that only copies are about to go.
type Warning struct {
	// UpTo is the number of the newest of them. None that is newer can go on its strength.
	UpTo   uint64 `cbor:"1,keyasint,omitempty"`
	Losses []Loss `cbor:"2,keyasint,omitempty"`
	// Told is when the person was shown it.
	Told *Stamp `cbor:"3,keyasint,omitempty"`
}

func (w Warning) covers(v *Version) bool { return w.Told != nil && v.Seq <= w.UpTo }

// Notices are what the person is yet to hear.
type Notices struct {
	Warning Warning `cbor:"1,keyasint"`
	// Went is what has gone early, and WentTold the day on which they last heard of such a thing.
	Went     []Loss `cbor:"2,keyasint,omitempty"`
	WentTold Day    `cbor:"3,keyasint,omitempty"`
	// Lines are about anything else.
	Lines []string `cbor:"4,keyasint,omitempty"`
}

// NoteWent adds those of some versions that go early.
func (n *Notices) NoteWent(versions []*Version) {
	for _, loss := range Losses(versions) {
		at := slices.IndexFunc(n.Went, func(other Loss) bool { return other.Kind == loss.Kind && other.Why == loss.Why })
		switch loss.Steps = nil; {
		case loss.Why == policy.ExpiredAge:
		case at < 0:
			n.Went = append(n.Went, loss)
		default:
			sum := &n.Went[at]
			sum.Versions, sum.Bytes = sum.Versions+loss.Versions, sum.Bytes+loss.Bytes
			paths := slices.Concat(sum.Paths, slices.DeleteFunc(loss.Paths, func(path string) bool { return slices.Contains(sum.Paths, path) }))
			sum.Paths, sum.More = paths[:min(len(paths), listedPaths)], sum.More || loss.More || len(paths) > listedPaths
		}
	}
}

// NoteWaiting warns of the only copies that a plan waits to take. A warning that was told stands
// for as long as it covers most of them, since a new one is heard again and starts the wait anew.
func (n *Notices) NoteWaiting(plan Plan) {
	waiting := slices.DeleteFunc(slices.Clone(plan.Waiting), func(v *Version) bool { return !v.OnlyCopy() })
	covered := slices.DeleteFunc(slices.Clone(waiting), func(v *Version) bool { return !n.Warning.covers(v) })
	if len(covered) > 0 && 2*Freed(covered) >= Freed(waiting) {
		n.Warning.Losses = Losses(covered)
	} else {
		n.Warning = Warning{Losses: Losses(waiting)}
		for _, v := range waiting {
			n.Warning.UpTo = max(n.Warning.UpTo, v.Seq)
		}
	}
	for i := range n.Warning.Losses {
		n.Warning.Losses[i].Steps = nil
	}
}

// Tell returns the lines that are due, and notes that they were heard. Routine thinning is mentioned once a day, and a warning
// once. With all, it holds nothing back.
func (n *Notices) Tell(now Stamp, all bool) (lines []string) {
	lines, n.Lines = n.Lines, nil
	if len(n.Went) > 0 && (all || n.WentTold != now.Day || slices.ContainsFunc(n.Went, func(l Loss) bool { return l.Kind >= Product })) {
		cause := text.Either(n.Went[0].Why == policy.ExpiredDisk, "to keep the disk from filling", "to stay within its quota")
		lines = append(lines, fmt.Sprintf("%s, the history has dropped %s", cause, describe(n.Went)))
		n.Went, n.WentTold = nil, now.Day
	}
	if w := &n.Warning; len(w.Losses) > 0 && (all || w.Told == nil) {
		lines = append(lines, fmt.Sprintf("%s, so it will drop the only copy of %s: a day after this is first said, or sooner if the disk fills; restore what you need, or %s",
			w.Losses[0].Cause(), describe(w.Losses), text.Either(w.Losses[0].Why == policy.ExpiredDisk, "free some space", "raise retention.max_size")))
		w.Told = cmp.Or(w.Told, &now)
	}
	return lines
}

// ForgetPaths leaves only the amounts.
func (n *Notices) ForgetPaths() {
	for _, losses := range [][]Loss{n.Went, n.Warning.Losses} {
		for i := range losses {
			losses[i].Paths, losses[i].More = nil, false
		}
	}
}
