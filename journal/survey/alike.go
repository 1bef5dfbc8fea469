package survey

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// A Found is a file in the workspace.
type Found struct {
	Path string
	Stat disk.Stat
}

// A Lender runs use while the owner of the file behind fd has these permission bits.
type Lender func(fd int, path string, bits uint32, use func() error) error

// FindAlike walks the workspace for files with the mode, size and time of
// any of these, until it has met each under as many names as it has Links.
func FindAlike(root int, lend Lender, files []disk.Stat) []Found {
	search := search{lend: lend, looks: map[look]bool{}, unseen: map[disk.ID]uint32{}}
	for _, file := range files {
		search.looks[lookOf(&file)], search.unseen[file.ID] = true, file.Links
	}
	search.folder(root, "")
	return search.found
}

// A look is what a file's other links, and its restored copies, share with it.
type look struct {
	mode  uint32
	size  int64
	mtime disk.Time
}

func lookOf(stat *disk.Stat) look { return look{stat.Mode, stat.Size, stat.Mtime} }

type search struct {
	lend   Lender
	looks  map[look]bool
	unseen map[disk.ID]uint32 // how many names of each
	found  []Found
}

// inside runs use on a folder, with a loan if its owner has locked it.
func (s *search) inside(dir int, path string, use func() error) error {
	err := use()
	if errors.Is(err, unix.EACCES) {
		err = s.lend(dir, path, 0o500, use)
	}
	return err
}

// folder passes over what it cannot read.
func (s *search) folder(dir int, path string) {
	entries := map[string]disk.Stat{}
	_ = s.inside(dir, path, func() error {
		names, err := disk.List(dir)
		for _, name := range names {
			if stat, statErr := disk.StatAt(dir, name); statErr == nil {
				entries[name] = stat
			} else if errors.Is(statErr, unix.EACCES) {
				return statErr
			}
		}
		return err
	})
	for name, stat := range entries {
		switch at := disk.Join(path, name); {
		case len(s.unseen) == 0:
			return
		case !stat.IsDir():
			if s.looks[lookOf(&stat)] {
				s.found = append(s.found, Found{at, stat})
				if s.unseen[stat.ID] = max(s.unseen[stat.ID], 1) - 1; s.unseen[stat.ID] == 0 {
					delete(s.unseen, stat.ID)
				}
			}
		case at != policy.StoreName:
			child := -1
			if s.inside(dir, path, func() (err error) { child, err = disk.OpenFolder(dir, name); return err }) == nil {
				s.folder(child, at)
				unix.Close(child)
			}
		}
	}
}
