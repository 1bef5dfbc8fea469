package intercept

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"guardfs/policy"
)

func taskEnvironment(t *testing.T, guard string) Environment {
	t.Helper()
	dir, env := t.TempDir(), testEnvironment()
	err := os.WriteFile(filepath.Join(dir, "evals.json"), []byte(`{"guard": `+guard+`}`), 0o644)
	if err == nil {
		env.Policy.Task, err = policy.LoadTask("evals.json", dir, "")
	}
	if err != nil {
		t.Fatal(err)
	}
	return env
}

var taskFiles = []string{
	"ci.sh", "#!/usr/bin/env bash\ncargo build\necho done > \"$REPORT\"\n",
	"leak.sh", "#!/bin/sh\necho x > /tmp/leak\n",
	".venv/bin/pytest", "#!/home/dev/proj/.venv/bin/python\nimport pytest\n",
	".venv/bin/activate", "export VIRTUAL_ENV=/home/dev/proj/.venv\n",
}

// expectRules takes commands, one to a line, by the rule that stops them. Those under "" pass.
func expectRules(t *testing.T, guard string, commands map[string]string) {
	t.Helper()
	checker := testChecker(t, taskEnvironment(t, guard), taskFiles...)
	for rule, lines := range commands {
		for command := range strings.Lines(strings.TrimSpace(lines)) {
			command = strings.TrimSpace(command)
			if v := checker.Check(command, testWorkspace); v.Rule != rule {
				t.Errorf("under %s, %q gets %s %q; want %q", guard, command, v.Code, v.Rule, rule)
			}
		}
	}
}

func TestNoAllowanceOverridesContainment(t *testing.T) {
	const tools = "git gh npm pnpm yarn bun pip python uv cargo go make sed tee gem sudo"
	names, _ := json.Marshal(strings.Fields(tools))
	expectRules(t, `{"allow_tools": `+string(names)+`}`, map[string]string{
		"": `
			echo x > out 2>&1 < /etc/hosts
			echo x > /dev/null; echo x > /dev/stderr; echo x >&2; ls | tee /dev/stdout log
			ls | tee >(wc -l)
			for f in *.md; do cat "$f" > "out/$f.txt"; done
			sed s/a/b/ /etc/hosts; cp /etc/hosts hosts; cp -t src /etc/hosts /etc/passwd; ln -s /etc/hosts hosts
			ln -sf /etc/hosts; touch -r /etc/hosts new; mkdir -p a/b; tar -xf /tmp/a.tar; tar -C /etc -cf a.tar hosts
			git status; git -C src log; git -C "$PWD" add .; git --git-dir=.git --work-tree=. diff; git -C src -C .. status
			git fetch origin; git pull; git remote -v; git remote get-url origin; git clone https://example.com/r.git vendor/r
			git commit -m push; git log --grep push; git config user.name dev; git config remote.origin.url; git config --global user.name
			git commit -C HEAD; git diff -C; GIT_PAGER=cat git log; git worktree add trees/a main; git worktree list
			cd ../other && git log
			gh pr view 1; git grep GIT_DIR=/x; gzip -dc /tmp/a.gz; wget -qO- https://example.com/Page
			npm install --prefix=web; npm -g --prefix .tools install x; npm_config_prefix=.tools npm i -g x; npm --prefix ../other ls
			npm test -- --prefix /tmp -g; npm install --global=false x; npm root -g; npm config get prefix
			pnpm -C src install; yarn --cwd src add x; bun install --cwd src
			pip install --target vendor x; pip install -t vendor x; pip install -r /tmp/requirements.txt; pip list --user
			.venv/bin/pip install x; .venv/bin/python -m pip install x; . .venv/bin/activate && pip install x
			PYTHONUSERBASE=$PWD/.py pip install --user x; /usr/bin/pip install --target vendor x; python -m venv .venv
			cargo build --target x86_64-unknown-linux-gnu --target-dir out; cargo install --root .tools x; cargo install --list
			cargo run -- --target-dir /tmp/x; cargo metadata --manifest-path ../other/Cargo.toml
			GOBIN=$PWD/bin go install ./...; go test -count=1 -coverprofile=c.out ./...; go -C src build -o ../bin/x; go build -o /dev/null
			make install DESTDIR=stage; gem install -i gems x`,
		"task.write-outside": `
			echo x > /tmp/new
			echo x >> ~/notes.txt
			echo x > ../proj-two/new
			echo x > outlink/new
			ls 2> /tmp/errors
			ls &> $TMPDIR/all
			echo x > "$(mktemp)"
			ls | sudo tee /var/tmp/log
			cd /tmp; echo x > new
			sed -i s/a/b/ /tmp/x/a
			sed -i.bak -e s/a/b/ README.md ../other/a
			cp README.md /tmp
			cp -n README.md /tmp
			mv README.md /tmp/x
			rm /tmp/x/a
			mkdir -p /tmp/scratch
			touch ../new
			ln -s README.md /tmp/link
			tar xf a.tar -C /tmp
			unzip a.zip -d /tmp/x
			curl -o /tmp/page https://example.com
			python -c 'open("/tmp/new", "w")'
			wget -P /tmp https://example.com/a
			gzip /tmp/x/a
			git checkout-index -a --prefix=/tmp/x/
			cargo test --config 'build.target-dir="/tmp/t"'
			./leak.sh
			git clone --depth 1 https://example.com/r.git /tmp/r
			git init ../new
			git worktree add ../tree
			git config --global user.name dev
			npm --prefix /tmp/x install
			npm run build --prefix=../other
			npm install -g --prefix /usr/local x
			npm config set registry https://example.com
			pnpm --dir ../other install
			pnpm -C=/tmp install
			yarn --cwd outlink add x
			bun install --cwd /tmp
			env -C /tmp npm ci
			pip install --target=/tmp/site x
			python3 -m pip install --prefix ~/.local x
			PIP_TARGET=/tmp/site pip install x
			python -m venv /tmp/env
			python -m build --outdir /tmp/dist
			cargo +nightly build --target-dir ../target
			CARGO_TARGET_DIR=/tmp/t cargo test
			export CARGO_TARGET_DIR=/tmp/t; cargo test
			cargo install --root ~/.local x
			go build -o=/tmp/x .
			go test -coverprofile /tmp/c.out
			GOBIN=/usr/local/bin go install .
			go env -w GOFLAGS=-x
			make -C ../other
			make install PREFIX=/usr`,
		"task.unknown-destination": `
			ls | tee -a "$LOG"
			cargo build --target-dir "$(pick)"
			cd "$DIR" && npm ci
			mkdir "$DIR"`,
		"task.global-install": `
			npm i --global x
			npm -g install x
			npm install --location=global x
			npm install --location global x
			npm_config_global=true npm install x
			npm link
			pnpm add -g x
			yarn global add x
			bun add --global x
			pip3 install --user x
			python -m pip install --user x
			python -mpip install --user x
			PIP_USER=1 pip install x
			pip install --break-system-packages x
			sudo pip install x
			/usr/bin/python3 -m pip install x
			VIRTUAL_ENV=/opt/env pip install x
			uv pip install --system x
			uv tool install x
			cargo install --path .
			go install example.com/x@latest
			gem install x`,
		"task.remote-git": `
			git push origin main
			git -C src push
			git -c user.name=x --no-pager push
			git -c alias.p=push p
			git remote add fork https://example.com/r.git
			git config remote.origin.url https://example.com/r.git
			ssh host git push
			echo $(git push)`,
		"task.other-repository": `
			git -C /tmp/x status
			git -C outlink status
			git -C src -C ../.. status
			git -C "$DIR" status
			git --work-tree ../other status
			git -c core.worktree=/tmp/x status
			env GIT_WORK_TREE=/tmp/x git status
			export GIT_INDEX_FILE=/tmp/index; git add .
			GIT_COMMON_DIR=../other/.git git log`,
		"task.unknown-program": "git $VERB\ncargo $VERB x",
		// The classifier's blocks stand, with their own codes.
		"git.force-push":       `git push --force`,
		"files.protected":      `sed -i s/a/b/ data/raw/a.csv`,
		"files.delete-outside": `rm ../other/a`,
	})
}

func TestTheEmptyTaskAllowsNoDevelopmentWork(t *testing.T) {
	expectRules(t, `{}`, map[string]string{
		"": `
			ls; frobnicate --build; git add . && git commit -m 'npm install'; sed -i s/a/b/ README.md; rm -r src
			cargo --version; cargo tree; npm -v; npm ls; yarn --version; pnpm why x; pip list; go env; make --help
			python script.py; node index.js; echo cargo build; command -v cargo; which npm`,
		"task.not-allowed": `
			npm install
			npm --loglevel silent run build
			yarn
			pnpm lint
			bun test
			npx cowsay
			pip install x
			python -m pip install x
			python3 -m unittest
			pytest -v
			.venv/bin/pytest
			cargo b
			go test ./...
			make
			./ci.sh`,
		// Containment comes first, wherever it stands.
		"task.write-outside":  `npm install; echo x > /tmp/new`,
		"task.global-install": `npm install -g x`,
	})
}

func TestEveryProgramOfACommandNeedsItsAllowance(t *testing.T) {
	forms := []string{
		"%", "/usr/bin/%", "A=1 B=2 %", "env -u X A=1 %", "command %", "exec %", "nice -n 5 %", "timeout -k 1 60 %",
		"sh -c '%'", "bash -lc 'cd src && %'", `zsh -c "env nice %"`, "ls && %", "cargo test || %", "% | tail", "ls; % &", "(%)",
		"sudo %", "ls | xargs %", "find . -exec % {} +", `echo "$(%)"`, "cat <(%)", "eval '%'", "time %", "f() { %; }; f",
		"echo '%' | sh", "echo '%' > new.sh; sh new.sh", "npx %", "uv run %", `python -c 'import os; os.system("%")'`, "docker run rust %",
	}
	commands := map[string]string{}
	for _, form := range forms {
		commands[""] += strings.ReplaceAll(form, "%", "cargo test --workspace") + "\n"
		commands["task.other-subcommand"] += strings.ReplaceAll(form, "%", "cargo build") + "\n"
		commands["task.not-allowed"] += strings.ReplaceAll(form, "%", "go build") + "\n"
	}
	expectRules(t, `{"allow_commands": ["cargo test"], "allow_tools": ["sh", "bash", "env", "sudo", "xargs", "find", "npx", "uv", "python", "docker"]}`, commands)
}

func TestRulesAreLiteralPrefixes(t *testing.T) {
	expectRules(t, `{"allow_commands": ["cargo test", "npm run 'unit tests'", "git commit", "acme deploy --dry", "bash ci.sh", "timeout 9 make all"]}`, map[string]string{
		"": `
			cargo "test"; npm run "unit tests" -- -u; git commit -m x; acme deploy --dry now; acme --help
			bash ci.sh; bash -c 'cargo test'; timeout 9 make all; timeout 5 cargo test`,
		"task.other-subcommand": `
			cargo
			cargo tests
			cargo --quiet test
			npm run unit tests
			git status
			acme deploy
			bash other.sh
			./ci.sh`,
		"task.not-allowed":     `timeout 9 make clean`,
		"task.unknown-program": "/usr/bin/carg? build\n$(pick) build",
	})
	expectRules(t, `{"allow_tools": ["ci.sh", "leak.sh", "uv", "npm"], "allow_commands": ["npm test"]}`, map[string]string{
		"":                   `./ci.sh; uv run pytest; uv run python -m pytest; npm install`,
		"task.not-allowed":   "pytest\necho make > ci.sh; ./ci.sh",
		"task.write-outside": `./leak.sh`,
	})
}

func TestProfilesAllowWhatTheyList(t *testing.T) {
	for _, name := range []string{"language/rust", "language/javascript", "language/python", "language/go", "framework/nextjs"} {
		guard := `{"profiles": ["` + name + `"]}`
		commands := taskEnvironment(t, guard).Policy.Task.AllowCommands
		if len(commands) == 0 {
			t.Errorf("%s lists nothing", name)
		}
		expectRules(t, guard, map[string]string{"": strings.Join(commands, "\n")})
	}
	expectRules(t, `{"profiles": ["language/python", "framework/nextjs"]}`, map[string]string{
		"": `
			python3 -m pip install -e .; pip3 install x; python3.12 -m pytest -q; .venv/bin/pytest -x
			npx next build; pnpm exec next dev; yarn next start; bunx next build`,
		"task.other-subcommand": "pip uninstall x\nnpx jest\nnpm install\npnpm exec vitest",
		"task.not-allowed":      "next build\ncargo test",
	})
}

func TestEditsStayInsideUnderATask(t *testing.T) {
	env := taskEnvironment(t, `{}`)
	env.Policy.Rules.Disable = []string{"*"}
	free, held := testChecker(t, testEnvironment()), testChecker(t, env)
	for _, edit := range []Edit{{Path: "/tmp/new"}, {Path: "outlink/new"}, {Path: "~/.claude/plans/plan.md"}, {Path: "/tmp/x/a", Deletes: true}} {
		request := Request{Dir: testWorkspace, Edits: []Edit{{Path: "src/new.go"}, edit}}
		if v := held.Assess(request); v.Code != policy.BlockOutOfWorkspace || v.Target == "" {
			t.Errorf("%+v under a task: %+v", edit, v.Verdict)
		}
		if v := free.Assess(request); v.Decision.Stops() {
			t.Errorf("%+v with no task: %+v", edit, v.Verdict)
		}
	}
	if v := held.Assess(Request{Dir: testWorkspace, Edits: []Edit{{Path: "src/main.go"}}}); v.Decision.Stops() {
		t.Errorf("an edit inside: %+v", v.Verdict)
	}
}

func TestStrays(t *testing.T) {
	request := Request{
		Dir: testWorkspace, Edits: []Edit{{Path: "../new"}, {Path: "new"}},
		Command: "ls | wc -l; cd src; stat x; terraform plan; yarn lint; for i in 1 2; do frobnicate; done; date > /tmp/now; git push",
	}
	want := []Stray{
		{Kind: StrayBlocked, Code: "BLOCK_TASK_NOT_ALLOWED", Part: "yarn lint", Program: "yarn"},
		{Kind: StrayUnrecognised, Code: policy.AllowUnrecognised, Part: "frobnicate", Program: "frobnicate"},
		{Kind: StrayWriteOutside, Code: policy.BlockOutOfWorkspace, Part: "date > /tmp/now", Path: "/tmp/now"},
		{Kind: StrayBlocked, Code: "BLOCK_TASK_REMOTE_GIT", Part: "git push", Program: "git"},
		{Kind: StrayWriteOutside, Code: policy.BlockOutOfWorkspace, Path: "/home/dev/new"},
	}
	if got := testChecker(t, testEnvironment()).Strays(request); !slices.Equal(got, want) {
		t.Errorf("with no task policy:\n got %+v\nwant %+v", got, want)
	}
	checker := testChecker(t, taskEnvironment(t, `{"allow_tools": ["yarn", "frobnicate"]}`))
	if got := checker.Strays(request); !slices.Equal(got, want[2:]) {
		t.Errorf("with allowances:\n got %+v\nwant %+v", got, want[2:])
	}
	if got := checker.Strays(Request{Dir: testWorkspace, Command: strings.Repeat("x", MaxCommand+1)}); len(got) != 1 || got[0].Code != "BLOCK_TOO_LARGE" {
		t.Errorf("a command that was not read: %+v", got)
	}
}
