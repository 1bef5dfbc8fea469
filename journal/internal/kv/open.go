package kv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
)

func settingsFor(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithBypassLockGuard(true).
		WithMemTableSize(memtableSize).WithNumMemtables(2).
		WithBaseTableSize(1 << 20).WithBaseLevelSize(1 << 20).
		WithNumCompactors(2).WithNumLevelZeroTablesStall(30).
		WithValueThreshold(largeValue).WithValueLogFileSize(4 << 20).
		WithCompression(options.Snappy).WithBlockSize(blockSize).WithBlockCacheSize(blockCacheSize).
		WithBloomFalsePositive(falsePositives).
		WithChecksumVerificationMode(options.OnBlockRead)
}

func openBadger(settings badger.Options) (_ *badger.DB, err error) {
	defer catch(&err)
	if !settings.ReadOnly {
		if err := prepare(settings.Dir); err != nil {
			return nil, err
		}
	}
	if err := checkTables(settings); err != nil {
		return nil, err
	}
	opened, err := badger.Open(settings)
	return opened, withErrno(err)
}

// prepare refuses links: a store can arrive with a clone, and badger would write
// and delete wherever they lead. It also clears what a crash between creating a
// log and sizing it leaves behind, which holds nothing and which badger refuses.
func prepare(dir string) error {
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		return errors.New("it is not a folder")
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			return fmt.Errorf("%q in it is not a regular file", entry.Name())
		}
		if kind := filepath.Ext(entry.Name()); kind == ".mem" || kind == ".vlog" || entry.Name() == "DISCARD" {
			if info, err := entry.Info(); err == nil && info.Size() == 0 {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
	// Badger keeps all of its files open, and makes a few more.
	return checkDescriptors(max(len(entries), 4) + 4)
}

// checkDescriptors fails unless count more files can be opened. If badger runs out at its DISCARD file, it ends the process.
func checkDescriptors(count int) error {
	for range count {
		fd, err := unix.Open("/", disk.AsFolder, 0)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return err
		} else if err == nil {
			defer unix.Close(fd)
		}
	}
	return nil
}

// shortages are the errors that say something about the machine, and nothing about the database.
var shortages = []unix.Errno{unix.ENOSPC, unix.EDQUOT, unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EACCES, unix.EPERM, unix.EROFS}

// IsShortage reports whether err comes of a lack of room, descriptors, memory or rights, and so is no sign of damage.
func IsShortage(err error) bool {
	return slices.ContainsFunc(shortages, func(errno unix.Errno) bool { return errors.Is(err, errno) })
}

// withErrno gives an error back its shortage, of which badger passes on only the words.
func withErrno(err error) error {
	if err == nil {
		return nil
	}
	for _, errno := range shortages {
		if before, _, found := strings.Cut(err.Error(), errno.Error()); found {
			return fmt.Errorf("%s%w", before, errno)
		}
	}
	return err
}
