package retention

import (
	"cmp"
	"math/bits"
	"path"
	"slices"
	"time"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// A Step is what the planner needs of one that has not expired.
type Step struct {
	ID  uint64
	End Stamp
	// HoldsCache means that some of its versions may be from regenerable trees.
	HoldsCache bool
}

// A Checkpoint is the moment before the step Next.
type Checkpoint struct {
	Name string
	Time disk.Time
	Next uint64
}

// precedes reports whether an undo back to the checkpoint takes in what a step did at some time.
func (c Checkpoint) precedes(step uint64, when disk.Time) bool {
	return step >= c.Next || when.Time().After(c.Time.Time())
}

// An Act is what a change did to the content at its path.
type Act uint8

// The acts.
const (
	Creates    Act = iota // put a new file there
	Overwrites            // changed the file in place
	Replaces              // moved a file there, over any other
	Deletes
	Copies // only kept a copy, to say how git's file was left
	Holds  // kept a copy for a command that is still to come
	Lends  // deleted a file that has since been moved back, with the content that it had
)

// A File tells one content from another.
type File struct {
	ID    disk.ID
	Size  int64
	Mtime disk.Time
}

// A Change is what the planner needs of one that made, replaced or kept a regular file.
type Change struct {
	Step, Seq uint64
	Time      disk.Time
	Act       Act
	Path      string
	// Found and Left are the file at the path before and after. Either is zero if there is none, or it is not known.
	Found, Left File
	// Kept means that Found is a version, and Linked that the file had other names.
	Kept, Linked bool
	// Cache means that the path lies in a regenerable tree, and ByTool that the tree's own tool made the change.
	Cache, ByTool bool
}

// A Kind ranks versions by what it costs to lose one, cheapest first.
type Kind uint8

// The kinds. From Product on, a version may be the only copy of something.
const (
	WholeStep  Kind = iota // any version of a step that expires whole
	Cache                  // from a regenerable tree
	InBetween              // of a path that has both an older and a newer one
	Product                // a build's by its name, or made and deleted by one step
	Superseded             // the oldest or the newest of a path that was overwritten
	Final                  // the last of something deleted
)

// A Version is a change that keeps content, and what that is worth.
type Version struct {
	*Change
	Kind Kind
	// Why is set if it goes, or is to go. Frees is what that is reckoned to free on disk.
	Why   policy.Code
	Frees int64

	step *Step
	// pinnedBy names a checkpoint that needs it, and newest means that it is part of the newest loss.
	pinnedBy string
	newest   bool
	// ends means that its path was left empty, or nearly.
	ends bool
	// temporary means that its own step made the file, and fleeting that the file was hardly made when it went.
	temporary, fleeting bool
	// toolMade means that a tool both wrote and removed it.
	toolMade bool
	// crowding is the higher, the less an in-between version adds to its neighbours for its size.
	crowding float64
}

// OnlyCopy reports whether losing the version may lose work.
func (v *Version) OnlyCopy() bool { return v.Kind >= Product }

const (
	// A file that lasts no longer than this, and is not named as a source, is some program's scratch.
	fleetingLife = time.Minute
	// A path that has been emptied this often is being rewritten that way.
	oftenEmptied = 4
)

// appraise returns the versions among changes, oldest first.
func appraise(changes []Change, steps map[uint64]*Step, checkpoints []Checkpoint, outlived func(*Step) bool) (versions []*Version) {
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Seq, b.Seq) })
	// written has the change that gave each file its content, and made the one that created it.
	written, made := map[disk.ID]*Change{}, map[disk.ID]*Change{}
	chains, lent := map[string]*chain{}, map[disk.ID]bool{}
	for i := range changes {
		change := &changes[i]
		c := chains[change.Path]
		if c != nil && change.Act != Deletes {
			c.refill(change)
		}
		if change.Found.Size > 0 && c == nil {
			c = &chain{}
			chains[change.Path] = c
		}
		if change.Kept {
			v := &Version{Change: change, step: steps[change.Step]}
			v.trace(written[change.Found.ID], made[change.Found.ID], checkpoints)
			// One that is about to expire is no neighbour to rely on.
			if versions = append(versions, v); v.pinnedBy != "" || !outlived(v.step) {
				c.versions, c.ordinals = append(c.versions, v), append(c.ordinals, c.count)
			} else {
				v.Kind = v.kindAlone()
			}
		}
		if change.Found.Size > 0 {
			c.count++
		}
		switch {
		case change.Act == Lends:
			lent[change.Found.ID] = true
		case change.Act == Creates && lent[change.Left.ID]:
		case change.Act == Creates && change.Left != File{}:
			written[change.Left.ID], made[change.Left.ID] = change, change
		case change.Act == Overwrites:
			written[change.Found.ID] = change
		case change.Act <= Deletes && !change.Linked: // another file may get its number
			delete(written, change.Found.ID)
			delete(made, change.Found.ID)
		}
	}
	for _, c := range chains {
		c.rank()
	}
	markNewest(versions)
	return versions
}

// trace notes what follows from the changes that wrote and made a version's file, either of which may be nil.
func (v *Version) trace(written, made *Change, checkpoints []Checkpoint) {
	// A checkpoint needs the content that was there at its moment. An undo takes git's files back piece by piece, and so may need any of them.
	for _, checkpoint := range checkpoints {
		if checkpoint.precedes(v.Step, v.Time) && (written == nil || !checkpoint.precedes(written.Step, written.Time) || policy.IsGitStatePath(v.Path)) {
			v.pinnedBy = checkpoint.Name
			break
		}
	}
	const nearlyEmpty = 8
	v.ends = v.Act == Deletes || v.Act < Deletes && v.Left != File{} && v.Left.Size < v.Found.Size/nearlyEmpty
	v.toolMade = v.ByTool && !v.Linked && written != nil && written.ByTool && written.Left == v.Found
	// A file that is older than its creation was moved or copied in, and its original may be gone.
	if made != nil && made.Time.Time().Sub(v.Found.Mtime.Time()) < time.Second {
		v.temporary = made.Step == v.Step
		v.fleeting = v.Time.Time().Sub(made.Time.Time()).Abs() < fleetingLife && !policy.NamesSource(v.Path)
	}
}

// A chain is the versions of one path, oldest first.
type chain struct {
	versions []*Version
	// ordinals number them among all that the path has had, of which there are count, so that earlier thinning shifts none.
	ordinals []int
	count    int
}

// refill notes that a change put something at the path. To delete a file and make it anew in one step is to overwrite it.
func (c *chain) refill(change *Change) {
	if last := len(c.versions) - 1; last >= 0 && c.versions[last].Act == Deletes && c.versions[last].Step == change.Step && change.Act < Deletes {
		c.versions[last].ends = false
	}
}

func (c *chain) rank() {
	emptied := 0
	for _, v := range c.versions {
		if v.ends {
			emptied++
		}
	}
	often := emptied >= oftenEmptied || emptied > 1 && c.count-len(c.versions) >= oftenEmptied
	for i, v := range c.versions {
		if v.Kind = v.kindAlone(); !v.Cache && i > 0 && i < len(c.versions)-1 && (!v.ends || often) {
			// Every second one goes first, then every second of the rest, and the older the sooner. What stays is densest near the present.
			distance, rarity := c.count-1-c.ordinals[i], 1<<bits.TrailingZeros(uint(c.ordinals[i]))
			v.Kind, v.crowding = InBetween, float64(v.Found.Size)*float64(distance)/float64(rarity)
		}
	}
}

// kindAlone is its kind if it lies between no others.
func (v *Version) kindAlone() Kind {
	switch {
	case v.Cache:
		return Cache
	case v.temporary && v.ends || policy.NamesProduct(v.Path):
		return Product
	case v.ends:
		return Final
	}
	return Superseded
}

// markNewest finds the newest loss. That is what it takes to undo the newest step that destroyed anything, and the
// newest that deleted something, so that no routine edit or build leaves an accident unprotected.
func markNewest(versions []*Version) {
	var destroyed, deleted uint64
	var temporary *Version
	for _, v := range versions {
		switch {
		case v.Cache || v.Act > Deletes || policy.MayBeGits(v.Path) && (v.Act != Deletes || path.Base(v.Path) != "HEAD"):
		case v.temporary && v.ends:
			temporary = v
		case v.Kind == Final:
			destroyed, deleted = v.Step, v.Step
		default:
			destroyed = v.Step
		}
	}
	type place struct {
		step uint64
		path string
	}
	seen := map[place]bool{}
	for _, v := range versions {
		if at := (place{v.Step, v.Path}); (v.Step == destroyed || v.Step == deleted) && !v.toolMade && (!v.temporary || !v.ends) {
			v.newest, seen[at] = v.Kind != InBetween || !seen[at], true
		}
	}
	if temporary != nil && temporary.Step >= destroyed {
		temporary.newest = true
	}
}

// cheapestFirst orders the versions of one kind by age, and those of one step by size, since what a person made is mostly small.
func cheapestFirst(a, b *Version) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.crowding, a.crowding), cmp.Compare(a.Step, b.Step), largestFirst(a, b))
}

func largestFirst(a, b *Version) int {
	return cmp.Or(cmp.Compare(b.Found.Size, a.Found.Size), cmp.Compare(a.Seq, b.Seq))
}
