package retention

import (
	"slices"
	"time"

	"guardfs/internal/disk"
)

// The cbor numbers in this package are the store's format.

// A Day numbers the days on which a workspace was used, from 1. A record with 0 has none yet.
type Day uint32

// longestBreak is the most days between two dates of use that is surely neither a holiday nor a wrong clock.
const longestBreak = 7

// A Calendar counts the days of use. The clock tells only whether the date has changed, so a wrong one costs no more than a day.
type Calendar struct {
	Today dated `cbor:"1,keyasint"`
	// Former is remembered so that a clock which comes back, or two that take turns, add no days.
	Former dated `cbor:"2,keyasint"`
	// First is the day on which the counting began, which stands in for that of older records.
	First Day `cbor:"3,keyasint"`
}

type dated struct {
	_    struct{} `cbor:",toarray"`
	Date int64
	Day  Day
}

func dateOf(t time.Time) int64 {
	_, offset := t.Zone()
	return (t.Unix() + int64(offset)) / (24 * 60 * 60)
}

// Use returns the calendar once the workspace has been used at that time.
func (c Calendar) Use(now time.Time) Calendar {
	today := dated{Date: dateOf(now), Day: c.Today.Day}
	switch {
	case today.Day == 0:
		today.Day = 1
		return Calendar{today, today, today.Day}
	case today.Date == c.Today.Date:
		return c
	case today.Date == c.Former.Date:
		today = c.Former
	case today.Date > c.Today.Date:
		today.Day++
	}
	return Calendar{today, c.Today, c.First}
}

// Day returns the day that a new record gets.
func (c Calendar) Day() Day { return c.Today.Day }

// Reached returns the day that ages are counted up to. The first day after a long break does not count until the next.
func (c Calendar) Reached() Day {
	if c.Today.Date-c.Former.Date > longestBreak {
		return min(c.Today.Day, c.Former.Day)
	}
	return c.Today.Day
}

// Knows reports whether a record's day can be one of this calendar's.
func (c Calendar) Knows(day Day) bool { return day != 0 && day <= max(c.Today.Day, c.Former.Day)+1 }

// Age returns how many whole days of use have passed since a day.
func (c Calendar) Age(day Day) int {
	if !c.Knows(day) {
		day = c.First
	}
	return max(int(c.Reached())-int(day)-1, 0)
}

// A Stamp is a moment, by the calendar and by the clock.
type Stamp struct {
	Day  Day       `cbor:"1,keyasint"`
	Time disk.Time `cbor:"2,keyasint"`
}

// DayOld reports whether both the calendar and the clock say that a day has gone by.
func (c Calendar) DayOld(then Stamp, now time.Time) bool {
	return c.Knows(then.Day) && c.Reached() > then.Day && now.Sub(then.Time.Time()).Abs() >= Grace
}

// Derive makes a calendar for steps that have only times, given in the order of their numbers, and returns the day of each.
// A time in the future counts as that of the step before, and so does one that goes backwards.
func Derive(times []time.Time, now time.Time) (c Calendar, days []Day) {
	var latest time.Time
	if first := slices.IndexFunc(times, func(t time.Time) bool { return !t.After(now) }); first >= 0 {
		latest = times[first]
	} else {
		latest = now
	}
	for _, t := range times {
		if t.After(latest) && !t.After(now) {
			latest = t
		}
		c = c.Use(latest)
		days = append(days, c.Day())
	}
	c.First = c.Day()
	return c, days
}
