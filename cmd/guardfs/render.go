package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

const (
	effectColumns = len(journal.Overwritten)
	notKept       = "  (regenerable, not kept)"
)

// effectOrder puts first what a person most needs to see.
var effectOrder = []journal.Effect{
	journal.Refused, journal.Deleted, journal.Overwritten, journal.Discarded, restore.Restored, restore.Removed,
	journal.Moved, journal.Appended, journal.Altered, restore.Reset, journal.Created, journal.Temporary, journal.Held,
}

// show renders a workspace path as it would be typed from the working directory.
func (in *invocation) show(path string) string {
	relative, err := filepath.Rel(in.dir, filepath.Join(in.workspace, path))
	if err != nil {
		relative = path
	}
	if strings.HasPrefix(relative, "-") {
		relative = "./" + relative
	}
	if strings.HasSuffix(path, "/") {
		relative += "/"
	}
	return text.Quote(relative)
}

// pastFolder is where a mount has the workspace as it was at each point.
const pastFolder = policy.StoreName + "/at"

func (in *invocation) showPast(point string) string {
	return in.show(pastFolder + "/" + point + "/")
}

func when(t time.Time) string { return t.Format(time.DateTime) }

// ago says how long before now something happened, in at most 11 columns.
func ago(t, now time.Time) string {
	const day = 24 * time.Hour
	switch age := now.Sub(t); {
	case age < -time.Minute || age >= 100*day: // the clock may have been set back
		return t.Format(time.DateOnly)
	case age < 5*time.Second:
		return "just now"
	case age < time.Minute:
		return fmt.Sprintf("%d s ago", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/day)
	}
}

// effect renders an effect as a column.
func (p painter) effect(effect journal.Effect) string {
	tone := plain
	switch effect {
	case journal.Deleted, journal.Overwritten, restore.Removed:
		tone = red
	case journal.Refused, journal.Discarded:
		tone = yellow
	case restore.Restored:
		tone = green
	default:
	}
	return p.paint(tone, string(effect)) + strings.Repeat(" ", max(effectColumns-len(effect), 0))
}

// notableEffects returns a summary's effects in order, and last those that stay within git's own folder.
// What git merely adds there is named only if nothing else happened.
func notableEffects(summary journal.Summary) []journal.Effect {
	var outside, weighty, slight []journal.Effect
	for _, effect := range effectOrder {
		tally, happened := summary.Tallies[effect]
		onlyInGit := len(tally.Samples) == 1 && tally.More == 0 && slices.Equal(tally.Partial, tally.Samples) && filepath.Base(tally.Samples[0]) == ".git"
		switch {
		case !happened:
		case !onlyInGit:
			outside = append(outside, effect)
		case slices.Contains([]journal.Effect{journal.Refused, journal.Deleted, journal.Overwritten, restore.Restored}, effect):
			weighty = append(weighty, effect)
		default:
			slight = append(slight, effect)
		}
	}
	if len(outside)+len(weighty) == 0 {
		return slight
	}
	return append(outside, weighty...)
}

// printSummary writes a line for each effect, with as many names as fit.
func (in *invocation) printSummary(out io.Writer, prefix string, summary journal.Summary) {
	screen := in.screen()
	if file, ok := out.(*os.File); ok {
		screen = screenOf(file)
	}
	for _, effect := range notableEffects(summary) {
		tally := summary.Tallies[effect]
		text := in.describeTally(effect, tally, len(tally.Samples))
		room := screen.columns - len(prefix) - effectColumns - 2
		for named := len(tally.Samples) - 1; named > 0 && utf8.RuneCountInString(text) > room; named-- {
			text = in.describeTally(effect, tally, named)
		}
		fmt.Fprintf(out, "%s%s  %s\n", prefix, screen.effect(effect), text)
	}
}

// nameSamples names so many of a tally's samples, and counts the others.
func (in *invocation) nameSamples(tally journal.Tally, named int) string {
	names := strings.Join(convert(tally.Samples[:named], func(path string) string {
		if slices.Contains(tally.Partial, path) {
			return "in " + in.show(path)
		}
		return in.show(path)
	}), ", ")
	if more := tally.More + len(tally.Samples) - named; more > 0 {
		names += " and " + humanize.Comma(int64(more)) + " more"
	}
	return names
}

// describeTally adds to the names what they do not make plain.
func (in *invocation) describeTally(effect journal.Effect, tally journal.Tally, named int) string {
	switch names := in.nameSamples(tally, named); {
	case effect == journal.Discarded:
		return names + notKept
	case effect == journal.Refused:
		return names
	case tally.Files+tally.Folders > named || len(tally.Partial) > 0 || named > 0 && tally.Files > 0 && strings.HasSuffix(tally.Samples[0], "/"):
		return names + describeAmount(effect, tally.Files, tally.Folders, tally.Bytes)
	default:
		return names + describeAmount(effect, 0, 0, tally.Bytes)
	}
}
