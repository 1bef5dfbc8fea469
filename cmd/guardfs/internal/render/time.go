package render

import (
	"fmt"
	"time"
)

// Ago says how long before now something happened, in at most 11 columns.
func Ago(t, now time.Time) string {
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
