package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"guardfs/internal/agents"
	"guardfs/policy/internal/pattern"
	"guardfs/policy/internal/tomlfile"
)

const (
	// maxEntries bounds a list, and so the work that a workspace file can add to every change.
	maxEntries = 1000
	// maxDays keeps the retention well inside a time.Duration.
	maxDays = 36500
)

// direction is what one more entry in a list does to the policy.
type direction int

const (
	tightening direction = iota
	loosening
)

// An entryParser checks one string of a list, and returns the entry that it stands for. dir holds the file.
type entryParser func(dir, key string, item tomlfile.Value) (string, *problem)

// entries parses a list that adds to the one in the policy. No file can take an entry away, and one that is
// there already loosens nothing. tooMany completes the complaint about a list that is too long.
func entries(effect direction, parse entryParser, tooMany string, list func(*Policy) *[]string) parser {
	return func(dir, key string, value tomlfile.Value) (edits []edit, _ *problem) {
		if len(value.Items) > maxEntries {
			return nil, problemAt(value, "%s has more than %d %s", key, maxEntries, tooMany)
		}
		for _, item := range value.Items {
			if item.Kind != tomlfile.String {
				return nil, notAString(key, item)
			}
			entry, problem := parse(dir, key, item)
			if problem != nil {
				return nil, problem
			}
			edits = append(edits, edit{
				key: key, value: item,
				loosens: func(p *Policy) bool { return effect == loosening && !slices.Contains(*list(p), entry) },
				apply:   func(p *Policy) { *list(p) = appendNew(*list(p), entry) },
			})
		}
		return edits, nil
	}
}

func appendNew(list []string, entry string) []string {
	if slices.Contains(list, entry) {
		return list
	}
	return append(list, entry)
}

func notAString(key string, item tomlfile.Value) *problem {
	return problemAt(item, "%s must hold strings, not %s; put each in quotes", key, item.Kind)
}

// fileFrom resolves a path that a configuration file in dir names.
func fileFrom(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(path) {
		return filepath.Join(dir, path)
	}
	return path
}

func patterns(effect direction, list func(*Policy) *[]string) parser {
	return entries(effect, pathPattern, "patterns; merge them with * or **", list)
}

func pathPattern(dir, key string, item tomlfile.Value) (string, *problem) {
	text := pattern.Trim(item.Text)
	if err := cmp.Or(pattern.Check(text), checkNotAbsolute(text, dir)); err != nil {
		return "", problemAt(item, "%s: the pattern %s %v", key, tomlfile.Quote(item.Text), err)
	}
	return text, nil
}

// checkNotAbsolute catches a path of the machine, which would be read from the workspace's root and match nothing.
func checkNotAbsolute(text, dir string) error {
	// A folder with one name, such as /app, may well have a namesake in the workspace.
	for _, base := range []string{dir, filepath.Clean(os.Getenv("HOME"))} {
		if strings.Count(base, "/") > 1 && strings.HasPrefix(text, base+"/") {
			return errors.New("is an absolute path; write it relative to the workspace root")
		}
	}
	return nil
}

// allowance parses a number that replaces the one in the policy, and of which more is safer.
func allowance[N int | int64](parse func(string) (N, error), field func(*Policy) *N) parser {
	return func(_, key string, value tomlfile.Value) ([]edit, *problem) {
		amount, err := parse(value.Text)
		if err != nil {
			return nil, problemAt(value, "%s: %s %v", key, tomlfile.Quote(value.Text), err)
		}
		return []edit{{
			key:     key,
			value:   value,
			loosens: func(p *Policy) bool { return amount < *field(p) },
			apply:   func(p *Policy) { *field(p) = amount },
		}}, nil
	}
}

func parseDays(text string) (int, error) {
	// Base 0 reads every form of a TOML integer.
	days, err := strconv.ParseInt(text, 0, 32)
	if err != nil || days < 1 || days > maxDays {
		return 0, fmt.Errorf("is out of range; use a number from 1 to %d", maxDays)
	}
	return int(days), nil
}

// parseSize insists on a unit, since a bare "5" meant as gigabytes would expire nearly everything.
// It takes no comma, which is a decimal point to some and would be dropped.
func parseSize(text string) (int64, error) {
	parts := regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *((?:[kmgt]i?)?b)$`).FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, errors.New(`is not a size; write a number and a unit (B, KB, MB, GB, TB, KiB, MiB, GiB, TiB), like "5GiB"`)
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	unit, _ := humanize.ParseBytes("1" + parts[2]) // given the number too, it would make 4.1GB a byte short
	size := math.Round(number * float64(unit))
	if err != nil || size < 1 || size >= math.MaxInt64 {
		return 0, errors.New(`is out of range; use a size above zero and below 8 million TiB, like "5GiB"`)
	}
	return int64(size), nil
}

// Packs are stored with every session, so they are bounded.
const maxPacks, maxPackBytes = 32, 256 << 10

// packs reads the files that a list names. A pack can only stop more commands, so it needs no trust.
func packs(dir, key string, value tomlfile.Value) (edits []edit, _ *problem) {
	if len(value.Items) > maxPacks {
		return nil, problemAt(value, "%s has more than %d files; merge them", key, maxPacks)
	}
	size := 0
	for _, item := range value.Items {
		if item.Kind != tomlfile.String || item.Text == "" {
			return nil, problemAt(item, "%s must hold the names of files, each in quotes", key)
		}
		path := fileFrom(dir, item.Text)
		file, err := tomlfile.Read(path)
		if err != nil {
			return nil, problemAt(item, "%s: %v", key, err)
		}
		if file == nil {
			return nil, problemAt(item, "%s: there is no file %s; name it from the folder of this one", key, tomlfile.Quote(item.Text))
		}
		if size += len(file.Text); size > maxPackBytes {
			return nil, problemAt(item, "%s: the packs hold more than 256 KiB; shorten them", key)
		}
		edits = append(edits, edit{key: key, value: item, loosens: func(*Policy) bool { return false }, apply: func(p *Policy) {
			if !slices.ContainsFunc(p.Rules.Packs, func(pack Pack) bool { return pack.Path == path }) {
				p.Rules.Packs = append(p.Rules.Packs, Pack{Path: path, Text: file.Text})
			}
		}})
	}
	return edits, nil
}

func ruleID(_, key string, item tomlfile.Value) (string, *problem) {
	if id := strings.TrimSuffix(item.Text, "*"); id == "" || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return "", problemAt(item, `%s must hold the ids of rules, like "git.lease-push" or "cloud.*"; `+"`guardfs rules` lists them", key)
	}
	return item.Text, nil
}

func writablePath(dir, key string, item tomlfile.Value) (string, *problem) {
	text := item.Text
	otherHome := strings.HasPrefix(text, "~") && !strings.HasPrefix(text, "~/")
	if strings.TrimSpace(text) == "" || otherHome || strings.ContainsAny(text, "*$\x00") {
		return "", problemAt(item, `%s: %s is not a plain path; name one folder or file, like "~/datasets/scratch", with no pattern or variable`, key, tomlfile.Quote(text))
	}
	path := filepath.Clean(fileFrom(dir, text))
	if !filepath.IsAbs(path) {
		return "", problemAt(item, "%s: %s needs a home folder; set HOME, or write the path in full", key, tomlfile.Quote(text))
	}
	return path, nil
}

func confinableAgent(_, key string, item tomlfile.Value) (string, *problem) {
	if known := agents.Confinable(); !slices.Contains(known, item.Text) {
		return "", problemAt(item, "%s: %s is not one of %s; for another agent, list its folders under writable", key, tomlfile.Quote(item.Text), strings.Join(known, ", "))
	}
	return item.Text, nil
}
