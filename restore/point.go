package restore

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/past"
)

// points has what a point can be named after.
type points interface {
	journal.StepLister
	Checkpoints() ([]journal.Checkpoint, error)
}

// resolvePoint places a point in the history. A point is a checkpoint's name, a step's
// number for the moment just before it, an age such as "10m" or "2d", or a local date and time.
func resolvePoint(j points, point string) (past.Moment, error) {
	if number, err := strconv.ParseUint(point, 10, 63); err == nil {
		step, err := findStep(j, journal.StepID(number))
		return past.Moment{Time: step.Start, Next: step.ID}, err
	}
	if when, ok := ParseMoment(point); ok {
		moment := past.Moment{Time: disk.TimeOf(when), Next: journal.Newest}
		for step, err := range journal.AllSteps(j) {
			if err != nil || step.Start.Time().Before(when) {
				return moment, err
			}
			moment.Next = step.ID
		}
		return moment, nil
	}
	checkpoints, err := j.Checkpoints()
	for _, checkpoint := range checkpoints {
		if checkpoint.Name == point {
			return past.Moment{Time: checkpoint.Time, Next: checkpoint.NextStep}, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("%q is not a checkpoint, a step or a time such as 10m; `guardfs checkpoint` lists the checkpoints", point)
	}
	return past.Moment{}, err
}

// IsNumber reports whether a word is all digits, and so is read as a step.
func IsNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

// ParseAge is [time.ParseDuration] with days ("2d"), and no negative ages.
func ParseAge(text string) (time.Duration, bool) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		count, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(count) * 24 * time.Hour, err == nil
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0
}

// ParseMoment reads an age such as "10m", or a local date and time.
func ParseMoment(text string) (time.Time, bool) {
	if age, ok := ParseAge(text); ok {
		return time.Now().Add(-age), true
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}

// CheckCheckpointName refuses a name that could be read as another kind of point, or could not name a folder.
func CheckCheckpointName(name string) error {
	if !regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM_.@+ -]{0,63}$`).MatchString(name) {
		return fmt.Errorf("%q cannot name a checkpoint: use up to 64 letters, digits, spaces and _ . @ + -, starting with a letter or digit", name)
	}
	if _, isTime := ParseMoment(name); isTime || IsNumber(name) {
		return fmt.Errorf("%q would be read as a step or a time; pick a name such as before-refactor", name)
	}
	return nil
}
