package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/quarantine"
	"guardfs/journal/internal/schema"
	"guardfs/journal/internal/space"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

var (
	// ErrBusy means that another process has the store open.
	ErrBusy = errors.New("the store is in use")
	// ErrDamaged means that the records cannot be read. The versions are not affected.
	ErrDamaged = kv.ErrDamaged
)

// A Store is an open journal and quarantine. One process holds it at a time.
// It is safe for concurrent use.
type Store struct {
	*rulings.Book

	root, dir, lock int
	db              *kv.DB
	versions        *quarantine.Quarantine
	space           *space.Budget
	rebuilt         bool
	trees           *policy.Trees
	treeFiles       io.Closer

	// frozen means that the disk is not written to, and refusal is then the answer to any change.
	frozen  bool
	refusal error

	// loans is held for writing while a file has a mode that is not its own.
	loans  sync.RWMutex
	shifts map[disk.ID]ctimeShift
	// lentFolders has the true modes of the folders that are lent now.
	lentFolders map[disk.ID]uint32
	// upkeep lets one expiry, purge or check run at a time.
	upkeep sync.Mutex
	meter  meter
	// pooling is held for reading while blocks have no index yet, and for writing by a sweep.
	pooling      sync.RWMutex
	reflinkProbe sync.Once
	hasReflinks  bool
	// conversing orders the updates of conversations. It comes before mu.
	conversing sync.Mutex
	// flushing and syncing each let one run at a time. They come before mu.
	syncing, flushing sync.Mutex
	// counting keeps the totals in line with the steps' records. It comes after mu.
	counting sync.Mutex
	// expected holds, by path, the changes whose versions a recovery has announced.
	expected sync.Map
	// closing asks upkeep that can wait to stop.
	closing atomic.Bool

	mu        sync.Mutex
	mark      mark // as last written
	nextStep  StepID
	nextSeq   uint64
	inFlight  map[uint64]StepID // changes whose record and effect may still disagree
	active    map[StepID]bool   // steps that changed since the last sync began
	steps     map[StepID]*Step  // newer than their records
	outcomes  map[uint64]outcome
	observers map[*func(*Change)]bool
	// gitChanges are the files of git folders that have changed since the store was opened, each with its newest step.
	gitChanges map[string]StepID
	timer      *time.Timer // set while a sync is due
	closed     bool
}

// Options says how to open a store.
type Options struct {
	// Create makes the store if there is none, and has git exclude it.
	Create bool
	// Rebuild replaces a missing or damaged journal with what is left of it, and what the quarantine adds.
	Rebuild bool
}

// Open opens the store of the workspace behind the descriptor, which must be
// the real folder and not a guardfs mount. It finishes what a crash left
// undone. It does not wait: see [ErrBusy].
//
// Where it cannot write, and needs to neither create nor rebuild, it opens the store for reading alone.
func Open(workspace int, options Options) (*Store, error) {
	s, err := openWith(func(s *Store) error { return s.open(workspace, options) })
	if cannotWrite(err) && options == (Options{}) {
		return openWith(func(s *Store) error { return s.openFrozen(workspace, err) })
	}
	return s, err
}

func openWith(open func(*Store) error) (*Store, error) {
	s := &Store{
		root: -1, dir: -1, lock: -1,
		inFlight: map[uint64]StepID{}, active: map[StepID]bool{},
		steps: map[StepID]*Step{}, outcomes: map[uint64]outcome{},
	}
	if err := open(s); err != nil {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		if s.db != nil {
			_ = s.closeJournal() // the marker stays, so the next Open recovers
		}
		s.release()
		return nil, err
	}
	return s, nil
}

// enter opens the store's folder, and reports whether that has its format file yet.
func (s *Store) enter(workspace int, create bool) (hasFormat bool, err error) {
	if s.root, err = disk.OpenFolder(workspace, ""); err != nil {
		return false, err
	}
	if s.dir, err = openLayout(s.root, create); err != nil {
		return false, err
	}
	if hasFormat, err = checkFormat(s.path("")); err != nil {
		return false, err
	}
	return hasFormat, checkPrivate(s.root)
}

func (s *Store) open(workspace int, options Options) error {
	hasFormat, err := s.enter(workspace, options.Create)
	if err != nil {
		return err
	}
	if err := s.takeLock(unix.O_RDWR | unix.O_CREAT); err != nil {
		return err
	}
	s.space = space.New(s.dir, s.path(journalFolder))
	if err := s.space.Secure(); err != nil {
		return fmt.Errorf("%w, and guardfs has no reserve left; free a few MiB on this disk", err)
	}
	if !hasFormat {
		if err := writeFormat(s.path("")); err != nil {
			return err
		}
	}
	hideFromGit(s.root)
	if options.Create {
		excludeFromGit(s.root)
	}
	if s.versions, err = quarantine.Open(s.dir); err != nil {
		return err
	}
	marker, err := unix.Openat(s.dir, openMarker, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	crashed := errors.Is(err, unix.EEXIST)
	if err != nil && !crashed {
		return err
	}
	unix.Close(marker)

	err = s.openJournal(crashed, options.Rebuild)
	if errors.Is(err, ErrDamaged) && options.Rebuild {
		if s.rebuilt, err = true, s.repairJournal(); err == nil {
			err = s.readMark(true)
		}
	}
	if err == nil {
		s.space.Refill(false)
	}
	return err
}

func (s *Store) takeLock(flags int) (err error) {
	if s.lock, err = unix.Openat(s.dir, lockFile, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600); err != nil {
		return err
	}
	if err = unix.Flock(s.lock, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return ErrBusy
	}
	return err
}

func (s *Store) openJournal(crashed, verify bool) error {
	s.use(kv.New(s.path(journalFolder), s.space.Secure, indexFolders))
	err := s.db.Open()
	if err == nil && verify {
		err = s.db.Verify()
	}
	if err != nil {
		return err
	}
	return s.readMark(crashed)
}

func (s *Store) use(db *kv.DB) { s.db, s.Book = db, rulings.NewBook(db, s.note) }

// readMark takes up the journal where it was left.
func (s *Store) readMark(crashed bool) (err error) {
	s.mark, err = schema.Get[mark](s.db, schema.Key(schema.MarkTag))
	if errors.Is(err, ErrNotFound) {
		if steps, _, err := s.versions.Steps(); err != nil || len(steps) > 0 {
			return errors.Join(err, fmt.Errorf("%w: its records are gone", ErrDamaged))
		}
		return s.startJournal()
	}
	if err != nil {
		return err
	}
	s.nextStep, s.nextSeq = s.mark.NextStep, s.mark.NextSeq
	if crashed {
		// A build without the folder index may have died before it rewrote the mark.
		s.mark.FoldersIndexed = false
		// A power cut may have spared the totals and not all that they count.
		if err := s.write(kv.Write{Key: schema.Key(schema.TotalsTag)}); err != nil {
			return err
		}
		torn := gap{First: s.mark.UnsettledStep}
		if err := s.recoverFromCrash(); err != nil || !s.db.Torn() {
			return err
		}
		torn.Last = s.nextStep - 1
		return s.noteGap(torn)
	}
	return nil
}

// startJournal syncs the first mark, so that a journal without one is known to be damaged.
func (s *Store) startJournal() error {
	s.nextStep, s.nextSeq = 1, 1
	s.mark = mark{UnsettledStep: 1, UnsettledSeq: 1, NextStep: 1, NextSeq: 1, FoldersIndexed: true}
	if err := s.write(schema.Put(schema.Key(schema.MarkTag), s.mark)); err != nil {
		return err
	}
	return errors.Join(s.db.Sync(), s.versions.Commit())
}

// path reaches into the store through its descriptor, and so beneath any mount.
func (s *Store) path(name string) string { return filepath.Join(disk.FDPath(s.dir), name) }

// WatchDamage implements [Journal].
func (s *Store) WatchDamage() (met func() error) { return s.db.Damage }

// Root returns the descriptor of the real workspace folder.
func (s *Store) Root() int { return s.root }

// OpenLog opens the daemon's log for appending, and starts it afresh if it has grown large.
func (s *Store) OpenLog() (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | unix.O_NOFOLLOW
	if info, err := os.Stat(s.path(logFile)); err == nil && info.Size() > 1<<20 {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(s.path(logFile), flags, 0o600)
}

// Close syncs the journal and lets the next process have the store.
func (s *Store) Close() error {
	s.closing.Store(true)
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	s.copyGitState()
	err := s.Sync()
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if err = errors.Join(err, s.closeJournal()); err == nil && len(s.inFlight) == 0 && !s.frozen {
		err = unix.Unlinkat(s.dir, openMarker, 0)
	}
	if !s.frozen {
		s.space.Refill(true)
	}
	s.release()
	return err
}

// closeJournal leaves the log to be replayed if there is no room to turn it into a table.
func (s *Store) closeJournal() error {
	if s.frozen {
		return s.db.Close()
	}
	if err := s.space.Secure(); err != nil {
		s.db.Abandon()
		return err
	}
	return s.db.Close()
}

func (s *Store) release() {
	if s.treeFiles != nil {
		s.treeFiles.Close()
	}
	if s.versions != nil {
		s.versions.Close()
	}
	for _, fd := range []int{s.root, s.dir, s.lock} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// writeBatch is how many writes upkeep makes at once. A change waits for no more than that.
const writeBatch = 1000

func (s *Store) write(writes ...kv.Write) error {
	if s.refusal != nil {
		return s.refusal
	}
	if slices.ContainsFunc(writes, writesStep) {
		s.counting.Lock()
		defer s.counting.Unlock()
		writes = s.withTotals(writes)
	}
	return s.db.Apply(writes...)
}

// Spend fails with ENOSPC unless size more bytes leave the journal its room.
func (s *Store) Spend(size int64) error { return s.space.Spend(size) }
