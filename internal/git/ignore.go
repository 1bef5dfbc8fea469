package git

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"guardfs/internal/disk"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// rule is one line of an ignore file.
//
// go-git's matcher is not used because it ignores more than git does: to it "a/**" covers a itself,
// and "[!x]" is not a negated class.
type rule struct {
	glob        string
	anchored    bool
	negated     bool
	foldersOnly bool
}

// ignoreFile is the rules of one file, and how many names deep the folder that they start from is.
type ignoreFile struct {
	rules []rule
	depth int
}

// ignores reports whether git ignores everything in dir, which is relative to the work tree.
// Like git, it walks down and stops at the first ignored folder: nothing below can be included again.
func (w *Workspace) ignores(repo Repository, userIgnores []rule, dir string) (bool, error) {
	exclude, err := w.readRules(path.Join(repo.CommonDir, "info/exclude"))
	if err != nil {
		return false, err
	}
	files := []ignoreFile{{rules: userIgnores}, {rules: exclude}}
	names := strings.Split(dir, "/")
	for depth := range names {
		rules, err := w.readRules(path.Join(repo.Top, path.Join(names[:depth]...), ".gitignore"))
		if err != nil {
			return false, err
		}
		files = append(files, ignoreFile{rules, depth})
		if lastMatchIgnores(files, names[:depth+1]) {
			return true, nil
		}
	}
	own, err := w.readRules(path.Join(repo.Top, dir, ".gitignore"))
	return len(own) == 1 && own[0] == rule{glob: "*"}, err
}

func lastMatchIgnores(files []ignoreFile, names []string) bool {
	for _, file := range slices.Backward(files) {
		for _, r := range slices.Backward(file.rules) {
			if r.matches(names[file.depth:]) {
				return !r.negated
			}
		}
	}
	return false
}

// matches judges a folder, given as the names that lead to it from the rule's file.
func (r rule) matches(names []string) bool {
	if !r.anchored {
		names = names[len(names)-1:]
	}
	subject := strings.Join(names, "/")
	if !r.negated {
		return wildmatch(r.glob, subject)
	}
	// A negation keeps, so it gets the widest reading that core.ignoreCase or git's version allows.
	return looseWildmatch(r.glob, subject) || looseWildmatch(foldCase(r.glob), foldCase(subject))
}

func (w *Workspace) readRules(file string) ([]rule, error) {
	content, err := w.reader.read(file)
	if disk.Absent(err) {
		return nil, nil
	}
	return parseRules(content), err
}

func parseRules(content []byte) []rule {
	var rules []rule
	for line := range strings.SplitSeq(string(bytes.TrimPrefix(content, byteOrderMark)), "\n") {
		line, _, _ = strings.Cut(strings.TrimSuffix(line, "\r"), "\x00")
		line = trimUnescapedSpaces(line)
		if line == "" || line[0] == '#' {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.foldersOnly = strings.CutSuffix(line, "/")
		r.glob, r.anchored = strings.TrimPrefix(line, "/"), strings.Contains(line, "/")
		rules = append(rules, r)
	}
	return rules
}

func trimUnescapedSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// foldCase lowers ASCII letters only, as git does, and leaves invalid UTF-8 as it is.
func foldCase(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + ('a' - 'A')
		}
	}
	return string(folded)
}
