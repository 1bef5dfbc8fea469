package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

const (
	// A list of up to mostUnfolded paths is never folded.
	mostUnfolded = 20
	// mostGroups is how many lines a folded list has for one effect.
	mostGroups = 10
)

func unfoldFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "list every path, and fold none into its folder"}
}

// unfoldDryRunFlag is for a verb that acts, where --all alone would be taken to mean "act on everything".
func unfoldDryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "with --dry-run, list every path", Action: func(c *cli.Context, set bool) error {
		if set && !c.Bool("dry-run") {
			return usageError(c, errors.New("--all only makes --dry-run list every path, so nothing was done"))
		}
		return nil
	}}
}

func sortByPath(items []restore.Item) {
	slices.SortStableFunc(items, func(a, b restore.Item) int { return disk.ComparePaths(a.Path, b.Path) })
}

// printItems lists sorted items, and folds a long list unless --all is given.
func (in *invocation) printItems(items []restore.Item) {
	if in.printFolding(items, in.Bool("all")) {
		fmt.Fprintln(in.out, "to list every path, add --all")
	}
}

// printFolding reports whether any path went unnamed.
func (in *invocation) printFolding(items []restore.Item, unfold bool) (folded bool) {
	line := func(effect journal.Effect, text string) {
		fmt.Fprintf(in.out, "  %s  %s\n", in.screen().effect(effect), text)
	}
	if unfold || len(items) <= mostUnfolded {
		for _, item := range items {
			line(item.Effect, in.describeItem(item))
		}
		return false
	}
	foldings := restore.Fold(items, mostGroups)
	for _, effect := range effectOrder {
		folding := foldings[effect]
		for _, group := range folding.Groups {
			text := "in " + in.show(group.Path)
			if group.Item != nil {
				text = in.describeItem(*group.Item)
			}
			if group.Item == nil || group.Count() > 1 {
				text, folded = text+describeGroup(effect, group), true
			}
			line(effect, text)
		}
		if folding.More > 0 {
			line(effect, "and "+humanize.Comma(int64(folding.More))+" more"+describeGroup(effect, folding.Rest))
			folded = true
		}
	}
	return folded
}

func (in *invocation) describeItem(item restore.Item) string {
	path := item.Path
	if item.IsDir() {
		path += "/"
	}
	switch path = in.show(path); {
	case item.To != "":
		return path + " -> " + in.show(item.To)
	case item.Code != "":
		return path + "  (" + text.Printable(string(item.Code)) + ")"
	case item.Effect == journal.Discarded:
		return path + notKept
	}
	return path
}

func describeGroup(effect journal.Effect, group restore.Group) string {
	return describeAmount(effect, group.Files, group.Folders, group.Bytes)
}

// describeAmount leaves out a size that the effect did not add or take.
func describeAmount(effect journal.Effect, files, folders int, bytes int64) string {
	var parts []string
	if files > 0 {
		parts = append(parts, text.Count(files, "file"))
	}
	if folders > 0 {
		parts = append(parts, text.Count(folders, "folder"))
	}
	if bytes > 0 && effect != journal.Moved && effect != journal.Altered && effect != journal.Appended {
		parts = append(parts, text.Size(bytes))
	}
	if len(parts) == 0 {
		return ""
	}
	return "  (" + strings.Join(parts, ", ") + ")"
}
