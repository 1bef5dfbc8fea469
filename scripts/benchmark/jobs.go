package main

import "time"

// A job is everyday work, as shell scripts. $SCALE multiplies its size.
type job struct {
	name, about string
	// target is the most that guardfs should take, in times the plain folder.
	target float64
	// fixture runs once, in the folder that each system gets a copy of.
	fixture string
	// before runs ahead of each round, untimed.
	before string
	// pause is the quiet ahead of each round.
	pause time.Duration
	run   string
	// files prints how many files a round deals with. It runs in the plain folder, after the last.
	files string
}

const (
	// tarball packs a part of Go's own source, once.
	tarball = `[ -f "$SCRATCH/tree.tar" ] || for i in $(seq "$SCALE"); do
		tar -rf "$SCRATCH/tree.tar" -C "$(go env GOROOT)/src" --mode u+w --transform "s,^,tree/$i/," net go runtime crypto encoding os
	done
	`
	untar      = `tar -xf "$SCRATCH/tree.tar"`
	treeFiles  = `tar -tf "$SCRATCH/tree.tar" | grep -vc '/$'`
	repository = tarball + untar + `; git init -q; git add -A; git commit -qm tree
	`
	goModule = `go mod init app; cp -r "$(go env GOROOT)/src/text/template/parse" parse; chmod -R u+w parse
	for i in $(seq $((2 * SCALE))); do
		cp -r parse "parse$i"; mkdir "cmd$i"
		printf 'package main\nimport parse "app/parse%s"\nfunc main() { println(parse.New("a"), parse.Edit) }\n' "$i" >"cmd$i/main.go"
	done
	rm -r parse`
	// An edit keeps Go's cache from answering for the module's own packages.
	goEdit = `for dir in parse*; do printf 'package parse\nvar Edit = "%s"\n' "$(date +%s%N)" >"$dir/edit.go"; done`
)

var jobs = []job{
	{
		name: "status", about: "git status after a pause", target: 1.5,
		fixture: repository, pause: 1500 * time.Millisecond, run: `git status`, files: treeFiles,
	},
	{
		name: "search", about: "grep -r, warm", target: 1.3,
		fixture: tarball + untar, before: `grep -rc NeedleInAHaystack tree >/dev/null || [ $? = 1 ]`,
		run: `grep -r NeedleInAHaystack tree || [ $? = 1 ]`, files: treeFiles,
	},
	{
		name: "untar", about: "untar a part of Go's source", target: 4.5,
		// Deleting the last round's tree would slow the next: ext4 may pass over inodes that were just freed.
		fixture: tarball, before: `[ ! -d tree ] || mv tree "old$(date +%s%N)"; sync -f "$SCRATCH"`, run: untar, files: treeFiles,
	},
	{
		name: "delete", about: "rm -rf of that tree, once it is on disk", target: 1.2,
		fixture: tarball, before: untar + `; sync -f "$SCRATCH"`, run: `rm -rf tree`, files: treeFiles,
	},
	{
		name: "checkout", about: "git checkout of a seventh of the Go files, and back", target: 2.5,
		fixture: repository + `git checkout -qb other
		git ls-files '*.go' | awk 'NR % 7 == 0' | head -n $((390 * SCALE)) | while read -r file; do echo '// other' >>"$file"; done
		git commit -qam other; git checkout -q main`,
		run: `git checkout -q other; git checkout -q main`, files: `echo $((2 * $(git diff --name-only other | wc -l)))`,
	},
	{
		name: "cc", about: "compile and link 20 C files with make -j2", target: 1.1,
		fixture: `for i in $(seq $((20 * SCALE))); do
			printf '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n' >"unit$i.c"
			for f in $(seq 10); do
				echo "int f${i}_$f(char *s) { int n = 0; for (size_t i = 0; i < strlen(s); i++) n += printf(\"%d\", s[i] * $f); return n; }"
			done >>"unit$i.c"
		done
		echo 'int main(void) { return 0; }' >main.c
		printf 'CFLAGS = -O2 -g -MMD\nmain: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' >Makefile`,
		before: `rm -f main ./*.o ./*.d`, run: `make -sj2`, files: `ls | wc -l`,
	},
	{
		name: "gobuild", about: "go build of two programs, after an edit", target: 1.1,
		fixture: goModule, before: goEdit, run: `go build -o bin/ ./...`, files: `find . -type f | wc -l`,
	},
	{
		name: "gotest", about: "go test of two packages, after an edit", target: 1.1,
		fixture: goModule, before: goEdit, run: `go test ./parse*`, files: `find . -type f | wc -l`,
	},
	{
		name: "stream", about: "write and read 256 MiB", target: 2,
		// In a virtual machine, memory that was just freed can be ten times as fast as the rest. Deleting
		// the last round's file frees some for the plain folder alone, since guardfs keeps that file.
		before: `rm -f big; sync -f "$SCRATCH"; dd if=/dev/zero of="$SCRATCH/freed" bs=1M count=$((768 * SCALE)); rm "$SCRATCH/freed"`,
		run:    `dd if=/dev/zero of=big bs=1M count=$((256 * SCALE)); dd if=big of=/dev/null bs=1M`, files: `echo 1`,
	},
	{
		name: "npm", about: "npm install of eslint, express and lodash from a warm cache", target: 2,
		fixture: `cp -r "$TOOLS/npm/cache" "$SCRATCH/npm-cache"; git init -q; echo node_modules >.gitignore
		for i in $(seq "$SCALE"); do mkdir "app$i"; cp "$TOOLS"/npm/package*.json "app$i"; done`,
		before: `old=old$(date +%s%N); for app in app*; do [ ! -d "$app/node_modules" ] || mv "$app/node_modules" "$old$app"; done; sync -f "$SCRATCH"`,
		run: `for app in app*; do
			(cd "$app"; npm install --offline --cache "$SCRATCH/npm-cache" --ignore-scripts --no-audit --no-fund --no-update-notifier)
		done`,
		files: `find app* -type f | wc -l`,
	},
}
