// Package plan compares a rewound tree with the workspace as it is, and then
// makes the workspace so.
package plan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/policy"
	"guardfs/restore/internal/rewind"
)

// A Conflict is a path that cannot be put back as it was without a person's say.
type Conflict struct {
	Path, Reason string
	// Lasting means that --force cannot bring it back either.
	Lasting bool
}

// What a plan does to a path.
const (
	Restore  journal.Effect = "restored"
	Remove   journal.Effect = "removed"
	MoveBack journal.Effect = "moved"
	Reset    journal.Effect = "reset"
)

// Options says how to plan.
type Options struct {
	Journal journal.Journal
	// Root is the folder that the tree describes: the workspace's, or with Outside, another.
	Root    int
	Outside bool
	// Force resolves each conflict in favour of the past. Otherwise its path is left alone.
	Force bool
	// Until is when the changes ended. A folder that has changed since keeps its time.
	Until time.Time
}

// A Plan is the work of making the workspace like a tree.
type Plan struct {
	Options
	Conflicts []Conflict
	// Actions is all that Apply will do, sorted by path.
	Actions []rewind.Difference

	tree *rewind.Tree
	// regenerable are the paths that such trees have now.
	regenerable map[string]bool
	// displaced are the live names whose place another name needs.
	displaced map[*rewind.Name]bool
	// placed are the names that have a place in the tree.
	placed   map[*rewind.Name]bool
	sources  map[*rewind.File]source
	rewrites []*rewind.Name
	resets   map[*rewind.Name]*disk.Entry
	removals []*rewind.Name
}

// New plans. It takes the tree over, and changes nothing on disk.
func New(tree *rewind.Tree, options Options) (*Plan, error) {
	p := &Plan{
		Options: options, tree: tree,
		displaced: map[*rewind.Name]bool{}, placed: map[*rewind.Name]bool{},
		sources: map[*rewind.File]source{}, resets: map[*rewind.Name]*disk.Entry{},
	}
	for _, path := range tree.Tangled {
		p.conflict(path, "something else changed it in between")
	}
	p.regenerable = map[string]bool{}
	for path, n := range tree.Live {
		if n.Regenerable {
			p.regenerable[path] = true
		}
	}
	repositories := p.newRepositories()
	prune(tree.Root, "")
	for _, stage := range []func() error{
		p.findMissing, p.findSiblings,
		func() error { return p.claim(tree.Root) },
		p.checkUnchanged,
		func() error { return p.findRemovals(repositories) },
		p.findWork,
	} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(p.Conflicts, func(a, b Conflict) int { return rewind.ComparePaths(a.Path, b.Path) })
	p.Conflicts = slices.CompactFunc(p.Conflicts, func(a, b Conflict) bool { return a.Path == b.Path && a.Lasting == b.Lasting })
	slices.SortStableFunc(p.Actions, func(a, b rewind.Difference) int { return rewind.ComparePaths(a.Path, b.Path) })
	return p, nil
}

func (p *Plan) conflict(path, reason string) {
	p.Conflicts = append(p.Conflicts, Conflict{Path: path, Reason: reason})
}

// live returns the names that exist now, each folder before its contents.
func (p *Plan) live() []*rewind.Name {
	return slices.SortedFunc(maps.Values(p.tree.Live), func(a, b *rewind.Name) int { return rewind.ComparePaths(a.Now, b.Now) })
}

// A sighting is what is at a path now. In a folder that its owner has locked,
// that is unknown until Apply opens it, and the journal is believed.
type sighting struct {
	disk.Stat
	absent, unknown bool
}

func (s sighting) present() bool { return !s.absent && !s.unknown }

func (p *Plan) look(path string) (sighting, error) {
	stat, err := disk.StatPath(p.Root, path)
	seen := sighting{Stat: stat, absent: disk.Absent(err), unknown: errors.Is(err, unix.EACCES)}
	if err != nil && seen.present() {
		return seen, pathError(path, err)
	}
	return seen, nil
}

// prune takes out of the past what must not come back: git's locks, and the
// empty shell of a regenerable tree.
func prune(dir *rewind.Name, path string) {
	for _, n := range dir.Entries() {
		at := disk.Join(path, n.Base)
		prune(n, at)
		if policy.IsGitLock(at) && !n.IsDir() && (n.Gone || n.Now != n.Spot()) || n.Gone && n.Regenerable && len(n.Entries()) == 0 {
			n.Made = true
			n.Lift()
		}
	}
}

// forget drops a name that is not where the changes left it.
func (p *Plan) forget(n *rewind.Name) {
	delete(p.tree.Live, n.Now)
	n.Gone = true
}

// findMissing deals with the names that the changes left, and that are there no more.
func (p *Plan) findMissing() error {
	for _, n := range p.live() {
		seen, err := p.look(n.Now)
		if err != nil {
			return err
		}
		if seen.unknown || seen.present() && (n.File.Type == 0 || seen.Type() == n.File.Type) {
			n.File.Type = cmp.Or(n.File.Type, seen.Type())
			continue
		}
		// If something of another type is there, it is in the way like any stranger.
		p.forget(n)
		if n.File.Last != nil && !p.expendable(n.Now) && !p.alreadyBack(n) {
			p.conflict(n.Now, "it was deleted, moved or replaced since")
		}
		if !n.IsDir() && n.File.Source == nil {
			n.Lift() // all that the changes did to it went with it
		}
	}
	return nil
}

// alreadyBack reports whether someone has moved the file back to its old place,
// or restored what it had replaced.
func (p *Plan) alreadyBack(n *rewind.Name) bool {
	if n.Made || n.File.Left == nil {
		return false
	}
	seen, err := p.look(n.Spot())
	if err != nil || !seen.present() || !seen.ID.Is(n.File.Left.ID) || p.tree.Live[n.Spot()] != nil {
		return false
	}
	p.adopt(n, n.Spot())
	return true
}

// adopt makes the file at path stand for a name.
func (p *Plan) adopt(n *rewind.Name, path string) {
	if other := p.tree.Live[path]; other != nil {
		other.Gone = true
	}
	n.Gone, n.Now, p.tree.Live[path] = false, path, n
}

// claim finds, for each name of the past, what stands in its place now.
func (p *Plan) claim(dir *rewind.Name) error {
	p.placed[dir] = true
	for _, n := range dir.Entries() {
		if !dir.Gone && (n.Gone || n.Now != n.Spot()) {
			if err := p.claimSpot(n, n.Spot()); err != nil {
				return err
			}
		}
		if n.Parent == nil {
			continue // it lost its claim
		}
		if err := p.claim(n); err != nil {
			return err
		}
		if n.Gone && n.IsDir() && n.File.Was == nil && len(n.Entries()) == 0 {
			n.Lift() // it was only the way to something that is not coming back
		}
	}
	return nil
}

func (p *Plan) claimSpot(n *rewind.Name, spot string) error {
	occupant := p.tree.Live[spot]
	seen, err := p.look(spot)
	if err != nil || occupant == nil && !seen.present() {
		return err
	}
	if n.Gone && occupant != nil && occupant.File == n.File && occupant.Parent == nil {
		p.adopt(n, spot) // the link is there again
		return nil
	}
	if n.Gone && (occupant == nil || occupant.Made) && seen.present() && p.standsIn(n, spot, seen, occupant) {
		p.adopt(n, spot)
		return nil
	}
	if occupant == nil {
		if replaceable := n.MayReplace && !seen.IsDir(); !replaceable {
			p.Conflicts = append(p.Conflicts, Conflict{Path: spot, Reason: "something new is there", Lasting: p.Outside})
			if !p.Force || p.Outside {
				n.Lift()
				return nil
			}
		}
		occupant = p.tree.AddLive(spot, seen.Type())
		occupant.Made, occupant.File.Made = true, true
	}
	p.displaced[occupant] = true
	return nil
}

// standsIn reports whether what is at a name's place can stay, and be that name.
func (p *Plan) standsIn(n *rewind.Name, spot string, seen sighting, occupant *rewind.Name) bool {
	file := n.File
	switch {
	case n.IsDir() && seen.IsDir():
		if occupant == nil {
			file.Was, file.Mtime = nil, nil // someone else's folder keeps its own attributes
		} else if occupant.Regenerable {
			return false // its contents have no records, and go with it
		}
	case seen.Type() != file.Type || file.Was == nil:
		return false
	case liveName(file) != nil:
		linked, err := p.look(liveName(file).Now)
		return occupant == nil && err == nil && (linked.ID.Is(seen.ID) || p.isAsItWas(file, spot, seen))
	case occupant == nil && isGitObject(spot):
		file.Was, file.Rewritten = nil, false // its name vouches for its content
	case p.isAsItWas(file, spot, seen) && (occupant == nil || seen.Links == 1 && file.Was.Links == 1):
		file.Rewritten = false
	case n.MayReplace && file.Rewritten && seen.IsRegular():
		// It was changed in place, so it is put back in place, for its other links to see.
	default:
		return false
	}
	file.Last = nil
	return true
}

func liveName(file *rewind.File) *rewind.Name {
	for _, n := range file.Names {
		if !n.Gone {
			return n
		}
	}
	return nil
}

// findWork lists what is left to do, now that the tree says exactly what is wanted.
func (p *Plan) findWork() error {
	for _, n := range p.live() {
		if file := n.File; liveName(file) == n && !file.Made {
			if err := p.findWorkInPlace(n); err != nil {
				return err
			}
		}
	}
	err := p.findPlacings(p.tree.Root, "")
	for _, n := range p.removals {
		if !p.displaced[n] { // else its path is listed as restored
			p.act(Remove, n, n.Now)
		}
	}
	return err
}

func (p *Plan) act(effect journal.Effect, n *rewind.Name, path string) {
	action := rewind.Difference{Effect: effect, Path: path, Type: n.File.Type, Name: n}
	if was := n.File.Was; effect == Restore && was != nil && was.IsRegular() {
		action.Size = was.Size
	}
	if effect == MoveBack {
		action.Path, action.To = n.Now, path
	}
	p.Actions = append(p.Actions, action)
}

func (p *Plan) findWorkInPlace(n *rewind.Name) error {
	file, path := n.File, n.Now
	if p.placed[n] {
		path = n.Path()
	}
	if file.Was == nil && file.Mtime == nil {
		return nil
	}
	seen, err := p.look(n.Now)
	if err != nil {
		return err
	}
	if file.Rewritten && !p.isAsItWas(file, n.Now, seen) {
		if p.findSource(file, path) {
			p.rewrites = append(p.rewrites, n)
			p.act(Restore, n, path)
		}
		return nil
	}
	if n.IsDir() && seen.present() && seen.Mtime.Time().After(p.Until) && (file.Left == nil || file.Left.Mtime != seen.Mtime) {
		file.Mtime = nil
	}
	if file.Was == nil {
		return nil
	}
	want := *file.Was
	if n.IsDir() || seen.present() && !file.Rewritten && file.Left != nil && !seen.SameContent(&file.Left.Stat) {
		want.Mtime = seen.Mtime // it dates content that stays; a folder's is set last of all
	}
	if seen.unknown || !p.hasAttrs(n.Now, &want) {
		p.resets[n] = &want
		p.act(Reset, n, path)
	} else if n.IsDir() && !file.EntriesChanged && file.Mtime != nil && *file.Mtime != seen.Mtime {
		p.act(Reset, n, path)
	}
	return nil
}

func (p *Plan) findPlacings(dir *rewind.Name, path string) error {
	for _, n := range dir.Entries() {
		at := disk.Join(path, n.Base)
		switch {
		case n.Gone && n.IsDir() && n.File.Was == nil:
			if err := p.recallFolder(n, at); err != nil {
				return err
			}
			p.act(Restore, n, at)
		case n.Gone && (n.IsDir() || liveName(n.File) != nil || p.findSource(n.File, at)):
			p.act(Restore, n, at)
		case n.Gone:
			n.Lift()
			// With nothing to put in its place, what stands there is better left.
			if occupant := p.tree.Live[disk.Join(dir.Now, n.Base)]; !dir.Gone && occupant != nil && occupant.Made && !occupant.IsDir() {
				p.spare(occupant)
			}
		case dir.Gone || n.Now != n.Spot():
			p.act(MoveBack, n, at)
		}
		if err := p.findPlacings(n, at); err != nil {
			return err
		}
	}
	return nil
}

// recallFolder gives a folder that has to be made again the attributes that it last had.
func (p *Plan) recallFolder(n *rewind.Name, path string) error {
	changes, err := p.Journal.History(journal.HistoryQuery{Path: path, Only: journal.ContentLoss, Limit: 1})
	if len(changes) > 0 && changes[0].Before.IsDir() && !p.Outside {
		n.File.Was = changes[0].Before
	}
	return err
}
