package retention

import (
	"slices"
	"testing"
	"time"
)

var epoch = time.Date(2026, 3, 6, 12, 0, 0, 0, time.UTC)

func onDay(day int) time.Time { return epoch.AddDate(0, 0, day) }

func usedOn(days ...int) (c Calendar) {
	for _, day := range days {
		c = c.Use(onDay(day))
	}
	return c
}

func TestAgeCountsWholeDaysOfUse(t *testing.T) {
	for name, c := range map[string]struct {
		days []int
		age  int
	}{
		"the same day":               {[]int{0, 0}, 0},
		"the next":                   {[]int{0, 1}, 0},
		"three in a row":             {[]int{0, 1, 2}, 1},
		"a weekend":                  {[]int{0, 3}, 0},
		"a holiday":                  {[]int{0, 1, 40}, 0},
		"the day after a holiday":    {[]int{0, 1, 40, 41}, 2},
		"once a month":               {[]int{0, 30, 60, 90, 120}, 2},
		"a clock that is ahead":      {[]int{0, 1, 31}, 0},
		"and is put right":           {[]int{0, 1, 31, 1}, 0},
		"and is put right next day":  {[]int{0, 1, 31, 2, 3}, 2},
		"a clock that is behind":     {[]int{0, 1, -30, 1}, 0},
		"two clocks that take turns": {[]int{0, 30, 0, 30, 0, 30, 0, 1, 31, 1, 31, 1}, 0},
	} {
		if age := usedOn(c.days...).Age(1); age != c.age {
			t.Errorf("%s: the first day is %d days old, want %d", name, age, c.age)
		}
	}
}

func TestDeriveCountsNoDayForAWrongClock(t *testing.T) {
	var times []time.Time
	for _, day := range []int{400, 0, 0, 20, 400, 21, -30, 50} {
		times = append(times, onDay(day))
	}
	c, days := Derive(times, onDay(60))
	if want := []Day{1, 1, 1, 2, 2, 3, 3, 4}; !slices.Equal(days, want) || c.Day() != 4 || c.Age(0) != 0 {
		t.Errorf("got %v and %+v, want %v", days, c, want)
	}
}
