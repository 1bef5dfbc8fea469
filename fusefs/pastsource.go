package fusefs

import "guardfs/internal/disk"

// This file is built on every system, since the options of a mount name its type.

// Past is the workspace as it was at any point. Errors that are errnos reach the tool that asked.
type Past interface {
	// Points are the names that are listed. Moment pins one down, listed or not.
	Points() ([]string, error)
	Moment(point string) (string, error)
	Stat(moment, path string) (disk.Entry, error)
	// List returns the entries of a folder, each with its file type.
	List(moment, path string) (map[string]uint32, error)
	// ReadAt falls short only at the end of the file.
	ReadAt(moment, path string, buffer []byte, offset int64) (int, error)
	// Seek answers as lseek does to SEEK_HOLE, or else to SEEK_DATA.
	Seek(moment, path string, offset int64, hole bool) (int64, error)
	// Forget is called when versions have been destroyed.
	Forget()
}
