//go:build linux

package e2e

import (
	"bytes"
	"context"
	"flag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var updateDocs = flag.Bool("update-docs", false, "write what the manual's transcripts print into their pages")

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// eachPage runs a test for the README and each page of the manual.
func eachPage(t *testing.T, test func(t *testing.T, path, text string)) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages found: %v", err)
	}
	for _, path := range append(pages, "../../README.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			test(t, path, readPage(t, path))
		})
	}
}

func readPage(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// sampleProject is where each page's transcripts are typed: a repository with work that has no other copy.
const sampleProject = `
	mkdir src; git init -q -b main
	echo '# App' > README.md; echo .env > .gitignore; echo 'module app' > go.mod
	printf 'package main\n\nfunc main() {\n\tprintln(Greet())\n}\n' > src/main.go
	printf 'package main\n\nfunc Greet() string {\n\treturn "hello"\n}\n' > src/greet.go
	git add -A; git commit -qm 'First commit'
	sed -i 's/hello/hello, world/' src/greet.go; echo 'Ideas for v2' > notes.txt; echo 'PORT=8080' > .env`

func newSampleProject(t *testing.T) *rig {
	r := newRig(t)
	r.dir = filepath.Join(r.base, "home", "app")
	r.check(os.Mkdir(r.dir, 0o755))
	r.sh(sampleProject)
	return r
}

// volatile matches what differs from run to run: times, process ids, and the counts and sizes of git's own files.
var volatile = regexp.MustCompile(`(?m)\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?|(just now|\d+ \w+ ago) *|pid \d+|\.git/.*\)$`)

// A `console` block is a transcript. The lines after "$ " are run, and the others are what they print.
func TestDocsTranscripts(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		if !strings.Contains(text, "```console") {
			return
		}
		r := newSampleProject(t)
		var screen bytes.Buffer
		shell, err := interp.New(interp.Dir(r.dir), interp.Env(expand.ListEnviron(r.env...)), interp.StdIO(nil, &screen, &screen))
		r.check(err)
		ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
		defer cancel()
		got := fencedBlock.ReplaceAllStringFunc(text, func(block string) string {
			if !strings.HasPrefix(block, "```console\n") {
				return block
			}
			screen.Reset()
			for line := range strings.Lines(block) {
				if typed, ok := strings.CutPrefix(line, "$ "); ok {
					program, err := syntax.NewParser().Parse(strings.NewReader(typed), path)
					r.check(err)
					screen.WriteString(line)
					_ = shell.Run(ctx, program) // a failure shows in what it prints
				}
			}
			shown := "```console\n" + strings.ReplaceAll(screen.String(), r.base+"/home", "/home/me") + "```"
			if volatile.ReplaceAllString(shown, "") == volatile.ReplaceAllString(block, "") {
				return block
			}
			if !*updateDocs {
				t.Errorf("the page has\n%s\nand the commands print\n%s\nIf that is right, pass -update-docs", block, shown)
			}
			return shown
		})
		if *updateDocs && got != text {
			r.check(os.WriteFile(path, []byte(got), 0o644))
		}
	})
}

// Settings are loaded as a person would save them.
func TestDocsSettings(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		var settings, packs, tasks []string
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			switch language, body := block[1], block[2]; {
			case language == "toml" && strings.Contains(body, "[[rule]]"):
				packs = append(packs, body)
			case language == "toml":
				settings = append(settings, body)
			case language == "json" && strings.Contains(body, `"evals"`):
				tasks = append(tasks, body)
			}
		}
		for _, body := range settings {
			r := newRig(t)
			folder := filepath.Join(r.base, "home/.config/guardfs")
			r.check(os.MkdirAll(folder, 0o755))
			r.check(os.WriteFile(filepath.Join(folder, "config.toml"), []byte(body), 0o644))
			r.check(os.WriteFile(filepath.Join(folder, "acme.toml"), []byte(strings.Join(packs, "")), 0o644))
			r.guardfs("policy")
			if len(packs) > 0 {
				r.guardfs("rules") // which tries the pack's own examples
			}
		}
		for _, body := range tasks {
			r := newRig(t)
			r.check(os.WriteFile(r.path("evals.json"), []byte(body), 0o644))
			r.guardfs("policy", "--task", "evals.json#fix-build")
		}
	})
}

var mention = regexp.MustCompile("(?m)(?:^|`|\\$ |\\$\\()guardfs ([a-z][a-z-]*)([^`\n#|]*)")

// The commands that cannot be run here, such as those that start an agent, at least name real verbs and flags.
func TestDocsNameRealFlags(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		r := newRig(t)
		var code []string
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			if block[1] == "sh" {
				code = append(code, block[2])
			}
		}
		code = append(code, regexp.MustCompile("`[^`\n]+`").FindAllString(fencedBlock.ReplaceAllString(text, ""), -1)...)
		for _, match := range mention.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			help := r.try("guardfs", match[1], "--help")
			if help.code != 0 {
				t.Errorf("%s: there is no such verb", match[0])
				continue
			}
			own, _, _ := strings.Cut(match[2], " -- ")
			for _, name := range regexp.MustCompile(`[ \[](--?[a-z][a-z-]*)`).FindAllStringSubmatch(own, -1) {
				if name[1] != "--help" && !slices.Contains(flagsIn(help.stdout), name[1]) && !strings.Contains(help.stdout, ", "+name[1]+" ") {
					t.Errorf("%s: there is no flag %s", match[0], name[1])
				}
			}
		}
	})
}

func TestDocsLinks(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			anchors := []string{""}
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(readPage(t, target), -1) {
				words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
				anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
			}
			if !slices.Contains(anchors, link[2]) {
				t.Errorf("%s leads to no heading", link[0])
			}
		}
		if page := "docs/" + filepath.Base(path); path == "../../"+page && !strings.Contains(readPage(t, "../../README.md"), "("+page+")") {
			t.Error("the README does not link to it")
		}
	})
}

func TestDocsListEveryReasonCode(t *testing.T) {
	t.Parallel()
	page := readPage(t, "../../docs/rules.md")
	sources := newRig(t).guardfs("rules", "--json") + readPage(t, "../../policy/code.go")
	codes := regexp.MustCompile(`(?:"code":|= )"([A-Z]+_[A-Z_]+)"`).FindAllStringSubmatch(sources, -1)
	if len(codes) == 0 {
		t.Fatal("no codes found")
	}
	for _, code := range codes {
		if !strings.Contains(page, "`"+code[1]+"`") {
			t.Errorf("%s is missing", code[1])
		}
	}
}
