package render

import (
	"testing"
	"time"
)

func TestAgo(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 6, 30, 12, 0, 0, 0, time.UTC)
	for age, want := range map[time.Duration]string{
		-time.Second: "just now", 4 * time.Second: "just now", 59 * time.Second: "59 s ago", 3 * time.Minute: "3 min ago",
		47 * time.Hour: "47 h ago", 99 * day: "99 days ago", 100 * day: "2026-03-22", -day: "2026-07-01",
	} {
		if got := Ago(now.Add(-age), now); got != want {
			t.Errorf("%v is %q, want %q", age, got, want)
		}
	}
}
