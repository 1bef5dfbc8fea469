package intercept

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkCheck reports the median cost of a command, against the real disk. The commands are
// the benign fixture's, or those of the {"command"} lines in the file that GUARDFS_CORPUS names.
func BenchmarkCheck(b *testing.B) {
	var cases []struct{ Command string }
	content, err := os.ReadFile("../testdata/eval/benign.json")
	if corpus := os.Getenv("GUARDFS_CORPUS"); corpus != "" {
		content, err = os.ReadFile(corpus)
		content = []byte("[" + strings.ReplaceAll(strings.TrimSpace(string(content)), "\n", ",") + "]")
	}
	if err != nil {
		b.Fatal(err)
	}
	if err := json.Unmarshal(content, &cases); err != nil {
		b.Fatal(err)
	}
	workspace := b.TempDir()
	checker, err := New(Environment{Workspace: workspace, Mounted: true})
	if err != nil {
		b.Fatal(err)
	}
	var costs []time.Duration
	for b.Loop() {
		for _, c := range cases {
			began := time.Now()
			checker.Check(c.Command, workspace)
			costs = append(costs, time.Since(began))
		}
	}
	slices.Sort(costs)
	b.ReportMetric(float64(costs[len(costs)/2])/1e3, "median-us")
	b.ReportMetric(float64(costs[len(costs)*99/100])/1e3, "p99-us")
}

// BenchmarkGrowth reports how the cost per byte changes from 60 KB to 960 KB. Linear is 1, and quadratic 16.
func BenchmarkGrowth(b *testing.B) {
	checker := testChecker(b, testEnvironment())
	for name, parts := range map[string][3]string{
		"arguments": {"rm", " a/b", ""}, "long path": {"rm ", "a/", ""}, "quoted word": {"echo ", `a"b"'c'`, ""}, "flags": {"rm -", "r", ""},
		"assignments": {"", "a=$a.; ", ""}, "branches": {"", "x && a=b || a=c; ", ""}, "changes of folder": {"", "cd a && ", "ls"},
		"pipeline": {"cat a", " | grep a", ""}, "redirects": {"ls", " >a", ""}, "appends": {"", "echo a >> f; cat f | wc; ", ""},
		"here-documents": {"", "cat <<E\na\nE\n", ""}, "functions": {"", "f() { ls; }; f; ", ""}, "traps": {"", "trap ls 0; ", ""},
		"lines read": {"while read a; do rm $a; done <<E\n", "a\n", "E"}, "find": {"find .", " -name a -o", " -delete"},
		"sql": {"psql -c '", "select 1; -- a\n", "'"}, "rule operands": {"gcloud", " -a b", ""}, "python": {"python -c '", "a = f(g(b) + (", "'"},
		"unparsable": {"(", "a b; ", ""}, "prefixes": {"", "a=b ", "ls"}, "backquotes": {"echo ", "`a`", ""}, "comments": {"", "# a\n", ""},
	} {
		cost := func(size int) float64 {
			command := parts[0] + strings.Repeat(parts[1], size/len(parts[1])) + parts[2]
			began := time.Now()
			checker.Check(command, testWorkspace)
			return float64(time.Since(began)) / float64(size)
		}
		b.Run(name, func(b *testing.B) {
			var small, large float64
			for b.Loop() {
				small, large = small+cost(60_000), large+cost(960_000)
			}
			b.ReportMetric(large/small, "growth")
		})
	}
}
