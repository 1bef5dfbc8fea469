// Package retention chooses what leaves the history, and words what the person is told of that. It reads
// no disk and no clock, so a dry run is the same choice.
//
// Age counts the days on which the workspace was used. Under pressure, from the quota or a low disk, versions go
// early: cheapest loss first, and only as many as really help. What a checkpoint needs stays, and so does the newest loss.
package retention

import (
	"cmp"
	"slices"
	"time"

	"guardfs/policy"
)

// Grace is how long an only copy is safe from the quota, so that churn cannot flush out an accident, and how long a warning comes ahead.
const Grace = 24 * time.Hour

// trifle is the inverse of the part of an amount that makes no difference to it.
const trifle = 100

// Exceeds reports whether a history is over a quota by enough to matter.
func Exceeds(held, quota int64) bool { return held-quota > quota/trifle }

// A History is the store as the planner sees it.
type History interface {
	// Changes appends those of a step.
	Changes(to []Change, step uint64) ([]Change, error)
	// Shares returns the bytes on disk that come free with each version, if they go in this order.
	Shares([]*Version) ([]int64, error)
}

// A Request is all else that a plan depends on.
type Request struct {
	Steps       []Step
	Checkpoints []Checkpoint
	Calendar    Calendar
	Now         time.Time
	Warning     Warning

	// Days is the age at which steps expire. OlderThan takes its place, and goes by the clock. With neither, none does.
	Days      int
	OlderThan *time.Duration
	// Quota is set if the history may be over it. Unpacked is what does not count against it yet, since packing may shrink it.
	Quota, Unpacked int64
	Disk            Shortage
	// Asked means that the person asks for it, so that a warning need not be a day old.
	Asked bool
	// Needed are the steps whose versions a recovery is at work with. Pressure takes none of them.
	Needed map[uint64]bool
}

// A Shortage says how many bytes the disk lacks.
type Shortage struct {
	// Want would end it, and Spare more would put off the next. To free less than Least is in vain.
	Want, Spare, Least int64
	// Urgent means that a write fails otherwise. Then a history that is larger than its Share of the disk cannot wait for a day.
	Urgent bool
	Share  int64
}

// A Plan says what goes.
type Plan struct {
	// Steps expire whole. Versions are all that go, with theirs.
	Steps    []uint64
	Versions []*Version
	// Waiting would go too, but it is too soon.
	Waiting []*Version
	// Uncached are the steps that are left with no version from a regenerable tree.
	Uncached []uint64
	// PinnedBy names a checkpoint that holds on to something which would go otherwise.
	PinnedBy string
}

type planner struct {
	Request
	Plan
	history  History
	versions []*Version
}

// Choose makes the plan. Without pressure, it reads only the changes of steps from which something may be due.
func Choose(history History, request Request) (Plan, error) {
	p := &planner{Request: request, history: history}
	err := p.read()
	if err == nil {
		err = p.expire()
	}
	if err == nil && p.Quota > 0 {
		err = p.meetQuota()
	}
	if err == nil && p.Disk.Want > 0 {
		err = p.relieveDisk()
	}
	return p.Plan, err
}

func (p *planner) outlived(step *Step) bool {
	if p.OlderThan != nil {
		return max(p.Now.Sub(step.End.Time.Time()), 0) >= *p.OlderThan
	}
	return p.Days > 0 && p.Calendar.Knows(step.End.Day) && p.Calendar.Age(step.End.Day) >= p.Days
}

func (p *planner) cachesOutlived(step *Step) bool {
	return p.Days > 0 && step.HoldsCache && p.Calendar.Knows(step.End.Day) && p.Calendar.Age(step.End.Day) >= 1
}

// replayed reports whether the way back to some checkpoint leads through a step, so that its records must stay.
func (p *planner) replayed(step *Step) bool {
	return slices.ContainsFunc(p.Checkpoints, func(c Checkpoint) bool { return c.precedes(step.ID, step.End.Time) })
}

func (p *planner) read() (err error) {
	var changes []Change
	steps := map[uint64]*Step{}
	// What a checkpoint needs of a step depends on the earlier ones since then.
	laterNeedsPins := false
	for i := range slices.Backward(p.Request.Steps) {
		step := &p.Request.Steps[i]
		due, replayed := p.outlived(step) || p.cachesOutlived(step), p.replayed(step)
		if laterNeedsPins = laterNeedsPins || due && replayed; due || replayed && laterNeedsPins || p.Quota > 0 || p.Disk.Want > 0 {
			steps[step.ID] = step
			if changes, err = p.history.Changes(changes, step.ID); err != nil {
				return err
			}
		}
	}
	p.versions = appraise(changes, steps, p.Checkpoints, p.outlived)
	return nil
}

// expire chooses what is past its age.
func (p *planner) expire() (err error) {
	var due []*Version
	cached := map[uint64]bool{}
	for _, v := range p.versions {
		switch outlived := p.outlived(v.step); {
		case outlived && !p.replayed(v.step):
			v.Kind, due = WholeStep, append(due, v)
		case v.Act == Holds || !outlived && (!v.Cache || !p.cachesOutlived(v.step)):
			cached[v.Step] = cached[v.Step] || v.Cache
		case v.pinnedBy != "":
			p.PinnedBy, cached[v.Step] = v.pinnedBy, cached[v.Step] || v.Cache
		default:
			due = append(due, v)
		}
	}
	for i := range p.Request.Steps {
		if step := &p.Request.Steps[i]; p.outlived(step) && !p.replayed(step) {
			p.Plan.Steps = append(p.Plan.Steps, step.ID)
		} else if p.cachesOutlived(step) && !cached[step.ID] {
			p.Uncached = append(p.Uncached, step.ID)
		}
	}
	_, err = p.weigh(due)
	p.take(due, policy.ExpiredAge)
	return err
}

func (p *planner) take(versions []*Version, why policy.Code) {
	for _, v := range versions {
		v.Why = why
	}
	p.Versions = append(p.Versions, versions...)
}

// weigh sets what each version frees if they go in this order, after all that is chosen already, and returns the sum.
func (p *planner) weigh(versions []*Version) (int64, error) {
	if len(versions) == 0 {
		return 0, nil
	}
	shares, err := p.history.Shares(slices.Concat(p.Versions, versions))
	if err != nil {
		return 0, err
	}
	for i, v := range versions {
		v.Frees = shares[len(p.Versions)+i]
	}
	return Freed(versions), nil
}

// Freed adds up what some versions free.
func Freed(versions []*Version) (bytes int64) {
	for _, v := range versions {
		bytes += v.Frees
	}
	return bytes
}

// candidates returns the versions that pressure may take sooner or later, cheapest first, and what all that are not chosen take on disk.
func (p *planner) candidates(urgent bool) (candidates []*Version, held int64, err error) {
	chosen := map[*Version]bool{}
	for _, v := range p.Versions {
		chosen[v] = true
	}
	var safe []*Version
	for _, v := range p.versions {
		switch {
		case chosen[v]:
		case v.pinnedBy != "" || v.Act == Holds || p.Needed[v.Step] || v.newest && (!urgent || !v.Cache):
			safe = append(safe, v)
		default:
			candidates = append(candidates, v)
		}
	}
	slices.SortFunc(candidates, cheapestFirst)
	held, err = p.weigh(slices.Concat(candidates, safe))
	return candidates, held, err
}

func (p *planner) meetQuota() error {
	candidates, held, err := p.candidates(false)
	if held -= p.Unpacked; err != nil || !Exceeds(held, p.Quota) {
		return err
	}
	goal := Shortage{Want: held - p.Quota, Spare: p.Quota / 8}
	if reach := Freed(candidates); reach < goal.Want {
		// What must stay is over the quota by itself, and nothing would mend that. So the rest has the quota to itself.
		const few = 64 << 10
		goal.Want = reach - p.Unpacked - max(p.Quota, few)
		if at := slices.IndexFunc(p.versions, func(v *Version) bool { return v.pinnedBy != "" }); at >= 0 {
			p.PinnedBy = cmp.Or(p.PinnedBy, p.versions[at].pinnedBy)
		}
	}
	return p.thin(candidates, goal, policy.ExpiredQuota, p.ripe)
}

func (p *planner) relieveDisk() error {
	goal, freed := p.Disk, Freed(p.Versions)
	goal.Want, goal.Least = goal.Want-freed, goal.Least-freed
	candidates, held, err := p.candidates(goal.Urgent)
	if err != nil || !goal.Urgent {
		return cmp.Or(err, p.thin(candidates, goal, policy.ExpiredDisk, p.ripe))
	}
	// If something else has filled the disk, the write fails, as it would without guardfs.
	toBlame := held-goal.Least >= goal.Share
	mayGo := func(v *Version) bool {
		return p.ripe(v) || v.Cache || toBlame && (v.fleeting || p.Warning.covers(v))
	}
	usable := slices.DeleteFunc(slices.Clone(candidates), func(v *Version) bool { return !mayGo(v) })
	reach, err := p.weigh(usable)
	if err == nil && reach < goal.Least { // nothing goes, but the person may hear of what would help
		usable, mayGo = candidates, func(*Version) bool { return false }
		_, err = p.weigh(usable)
	}
	return cmp.Or(err, p.thin(usable, goal, policy.ExpiredDisk, mayGo))
}

// ripe reports whether pressure may take a version now.
func (p *planner) ripe(v *Version) bool {
	dayOld := p.Calendar.DayOld(Stamp{v.step.End.Day, v.Time}, p.Now)
	switch v.Kind {
	case Cache:
		return dayOld || v.toolMade
	case InBetween:
		return true
	default:
		return dayOld && p.Warning.covers(v) && (p.Asked || p.Calendar.DayOld(*p.Warning.Told, p.Now))
	}
}

// thin chooses among weighed candidates. Those that may not go yet keep their place, so that nothing dearer goes in their stead.
func (p *planner) thin(candidates []*Version, goal Shortage, why policy.Code, mayGo func(*Version) bool) error {
	if goal.Want <= 0 {
		return nil
	}
	count := enough(candidates, goal.Want)
	freed := Freed(candidates[:count])
	if freed < max(goal.Least, 1) {
		return nil
	}
	for _, next := range candidates[count:] {
		if freed >= goal.Want+goal.Spare || next.Kind != candidates[count-1].Kind || next.OnlyCopy() && !goal.Urgent || !mayGo(next) {
			break
		}
		count, freed = count+1, freed+next.Frees
	}
	target := min(freed-freed/trifle, goal.Want+goal.Spare)
	if freed >= goal.Want {
		target = max(target, goal.Want)
	}
	chosen, err := p.spare(candidates[:count], max(target, goal.Least))
	if err != nil {
		return err
	}
	var now, later []*Version
	for _, v := range chosen {
		if mayGo(v) {
			now = append(now, v)
		} else if v.Why == "" {
			v.Why, later = why, append(later, v)
		}
	}
	if len(now) > 0 && len(now) < len(chosen) {
		if _, err := p.weigh(slices.Concat(now, later)); err != nil {
			return err
		}
	}
	if p.Waiting = append(p.Waiting, later...); Freed(now) >= max(goal.Least, 1) {
		p.take(now, why)
	}
	return nil
}

// enough returns how many of some weighed versions, from the first, it takes to free an amount.
func enough(versions []*Version, amount int64) (count int) {
	for ; count < len(versions) && amount > 0; count++ {
		amount -= versions[count].Frees
	}
	return count
}

// spare leaves out the chosen versions that are not needed to free an amount: the small ones, and those that share
// their bytes with one that stays. It keeps to the order of the kinds, but for paths that make no difference.
func (p *planner) spare(chosen []*Version, amount int64) ([]*Version, error) {
	dearest, byPath := chosen[len(chosen)-1].Kind, map[string]int64{}
	for _, v := range chosen {
		byPath[v.Path] += v.Frees
	}
	var cheaper, rest []*Version
	for _, v := range chosen {
		if v.Kind < dearest && byPath[v.Path] > amount/trifle {
			cheaper = append(cheaper, v)
		} else {
			rest = append(rest, v)
		}
	}
	slices.SortFunc(rest, largestFirst)
	chosen = slices.Concat(cheaper, rest)
	if _, err := p.weigh(chosen); err != nil {
		return nil, err
	}
	chosen = chosen[:enough(chosen, amount)]

	// Of equal contents, all that is freed is credited to the last.
	paths, sizes := map[string]bool{}, map[int64]bool{}
	for _, v := range chosen {
		if v.Frees > v.Found.Size/trifle {
			paths[v.Path], sizes[v.Found.Size] = true, true
		}
	}
	useful := slices.DeleteFunc(slices.Clone(chosen), func(v *Version) bool { return !paths[v.Path] && !sizes[v.Found.Size] })
	if len(useful) == len(chosen) {
		return chosen, nil
	}
	if freed, err := p.weigh(useful); err != nil || freed >= amount {
		return useful, err
	}
	_, err := p.weigh(chosen)
	return chosen, err
}
