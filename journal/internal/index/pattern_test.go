package index

import "testing"

func TestPattern(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		want          likeness
	}{
		{"*.sql", "db/deep/Schema.SQL", asGlob},
		{"*.SQL", "db/schema.sql", unlike},
		{"*.sql", "db/schema.sqlite", unlike},
		{"*migrat*", "db/Migrations/1", asGlob},
		{"a*b", "a/b", unlike},
		{"*.{ts,tsx}", "src/a.tsx", asGlob},
		{"{a,b}x{c,d}", "bxc", asGlob},
		{`a\*b*`, "a*bc", asGlob},
		{"deep/*.sql", "db/deep/a.sql", asGlob},
		{"/deep/*.sql", "db/deep/a.sql", unlike},
		{"/d*", "db/deep/a.sql", asGlob},
		{"db/**/a.sql", "db/a.sql", asGlob},
		{"dee*/", "db/deep/a.sql", asGlob},
		{"[id].tsx", "app/i.tsx", asGlob},
		{"[id].tsx", "app/[id].tsx", asWritten},
		{"a[", "x/a[", asWritten},
		{"a[", "x/a", unlike},
		{"*head*", ".git/HEAD", unlike},
		{".git/*head*", ".git/HEAD", asGlob},
		{"bad*", "bad\xff", asGlob},
	} {
		if got := newPattern(c.pattern).compare(c.path); got != c.want {
			t.Errorf("%q against %q is %d, want %d", c.pattern, c.path, got, c.want)
		}
	}
}
