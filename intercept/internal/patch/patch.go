// Package patch finds the files in the format of the apply_patch tool. It goes by the headers
// alone, and reads no file.
package patch

import "strings"

// A Kind is what a patch does to a file.
type Kind int

// The kinds. Adding a file replaces one that is there.
const (
	Add Kind = iota
	Update
	Delete
)

// A File is one path that a patch changes.
type File struct {
	Kind Kind
	Path string
}

// Files reads leniently, as the tools do, so it may name a file that they would not touch.
func Files(text string) (files []File) {
	for line := range strings.Lines(text) {
		// Within an update, a line that starts with a space is the file's own.
		if strings.HasPrefix(line, " ") && len(files) > 0 && files[len(files)-1].Kind == Update {
			continue
		}
		header, isHeader := strings.CutPrefix(strings.TrimSpace(line), "*** ")
		verb, path, _ := strings.Cut(header, ":")
		if path = strings.TrimSpace(path); !isHeader || path == "" {
			continue
		}
		switch verb {
		case "Add File":
			files = append(files, File{Add, path})
		case "Update File":
			files = append(files, File{Update, path})
		case "Delete File":
			files = append(files, File{Delete, path})
		case "Move to":
			if last := len(files) - 1; last >= 0 && files[last].Kind == Update {
				files[last].Kind = Delete
			}
			files = append(files, File{Update, path})
		}
	}
	return files
}
