package policy

import (
	"slices"
	"strings"

	"guardfs/policy/internal/tomlfile"
)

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
