package repository

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/plan"
)

// pushReason is what a push writes into the reflog of a remote-tracking ref, in any language.
const pushReason = "update by push"

// tellsOfRemote reports whether a ref that the run changed is a remote-tracking one that followed its remote.
// An undo does not reach the remote, so the old value would be false. It says so.
func (m refsMerge) tellsOfRemote(ref string) bool {
	name, tracks := strings.CutPrefix(ref, m.path+"/refs/remotes/")
	before, after := m.before.values[ref], m.after.values[ref]
	if !tracks || isSymbolic(before) || isSymbolic(after) || m.run.isRecovery() {
		return false
	}
	logged := func(reason string) bool {
		for _, entry := range slices.Backward(m.after.logs[ref].without(m.before.logs[ref])) {
			if strings.Contains(entry.rest, "\tremote: renamed") { // the older ones came along from another name
				break
			} else if strings.Contains(entry.rest, "\t"+reason) {
				return true
			}
		}
		return false
	}
	urlBefore, url := m.urlOf(m.run.asFound, name), m.urlOf(m.run.asLeft, name)
	pushed := logged(pushReason)
	switch {
	case m.isUndoneToo(url):
		m.notePushes(m.run)
		return false
	case pushed:
	case url != urlBefore || url == "":
		return false
	case logged("fetch") || logged("pull"):
	// A ref that is deleted takes its reflog with it, so the rest is told from what else the steps did.
	case m.run.ran("push"):
		pushed = true
	case m.run.fetched || m.run.ran("fetch", "pull", "remote"):
	case m.run.ran("branch", "update-ref") || !m.run.tookLocks:
		return false
	default:
		pushed = true
	}
	switch m.diverges, m.followsRemote = true, true; {
	case !pushed:
		m.Notes = append(m.Notes, plan.Lasting(ref, "it stays as it was fetched, since it tells what the remote has; %s", formerly(before)))
	case after == "":
		m.conflict(ref, "a push cannot be taken back: the branch stays deleted on the remote; %s", formerly(before))
	default:
		m.conflict(ref, "a push cannot be taken back: the remote keeps %s; %s", short(after), formerly(before))
	}
	if pushed {
		m.notePushes(m.run)
	}
	return true
}

func (r *reversal) notePushes(run *run) {
	for id := range run.steps {
		r.pushesSeen[id] = true
	}
}

// tellOfPushes is for a repository that the steps made, and that goes whole.
func (r *repository) tellOfPushes(run *run) {
	for _, path := range slices.Sorted(maps.Keys(run.touched)) {
		name, tracks := strings.CutPrefix(path, r.path+"/logs/refs/remotes/")
		if !tracks || run.isRecovery() {
			continue
		}
		content, _ := run.asLeft(path) // without it, the command line may still tell
		log := parseReflog(content)
		if !slices.ContainsFunc(log, func(entry logEntry) bool { return strings.HasSuffix(entry.rest, "\t"+pushReason) }) {
			continue
		}
		if r.notePushes(run); r.prepare() != nil || !r.isUndoneToo(r.urlOf(r.history.now, name)) {
			r.conflict(r.path+"/refs/remotes/"+name, "a push cannot be taken back: the remote keeps %s", short(log.tip()))
		}
	}
}

// urlOf returns where the remote of a remote-tracking branch is, or "".
func (r *repository) urlOf(read view, branch string) string {
	found, err := r.readSettings(read, r.path+"/config")
	if err != nil {
		found, _ = r.readSettings(r.history.now, r.path+"/config") // prepare has read it
	}
	for remote, _ := disk.Split(branch); remote != ""; remote, _ = disk.Split(remote) {
		if url := found.last("remote." + remote + ".url"); url != "" {
			return url
		}
	}
	return ""
}

// isUndoneToo reports whether a remote lies in the workspace, and the steps changed its refs.
func (r *repository) isUndoneToo(url string) bool {
	top, _ := disk.Split(r.path)
	remote := r.locate(top, strings.TrimPrefix(url, "file://"))
	return url != "" && slices.ContainsFunc([]string{"/refs", "/reftable", ".git/refs", ".git/reftable", "/.git/refs", "/.git/reftable"}, func(refs string) bool {
		return r.changedBelow[remote+refs]
	})
}

// locate returns a path that git has written down, as one from the workspace's root.
func (r *reversal) locate(dir, path string) string {
	if !filepath.IsAbs(path) {
		return filepath.Join(dir, path)
	}
	workspace, _ := disk.PathOf(r.root) // with none, it lies outside
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return strings.TrimPrefix(path, workspace+"/")
}

// tellOfOtherPushes deals with those that leave no trace in the repository: of a tag, or to a URL.
func (r *reversal) tellOfOtherPushes(steps []journal.Step) {
	for _, step := range steps {
		if !r.pushesSeen[step.ID] && !step.Kind.Recovers() && slices.Contains(gitVerbs(step.Command), "push") {
			r.Conflicts = append(r.Conflicts, plan.Lasting(".git", "a push cannot be taken back: the remote keeps whatever step %d sent", step.ID))
		}
	}
}

func (r *run) mayHaveReachedRemote() bool {
	for path := range r.touched {
		if strings.Contains(path, "/refs/remotes/") && r.tookLocks && !r.isRecovery() {
			return true
		}
	}
	return r.fetched || r.ran("push")
}

func (r *run) isRecovery() bool { return r.steps[r.changes[0].Step].Kind.Recovers() }

// ran reports whether a step's command has one of these subcommands of git.
func (r *run) ran(verbs ...string) bool {
	return slices.ContainsFunc(verbs, func(verb string) bool { return slices.Contains(r.verbs, verb) })
}

// gitVerbs returns the subcommands of git that a command line spells out, but for dry runs.
func gitVerbs(command string) (verbs []string) {
	if !strings.Contains(command, "git") {
		return nil
	}
	parsed, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return nil
	}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			words := make([]string, len(call.Args))
			for i, word := range call.Args {
				words[i] = word.Lit()
			}
			if verb := gitVerb(words); verb != "" && !slices.Contains(words, "--dry-run") && (verb != "push" || !slices.Contains(words, "-n")) {
				verbs = append(verbs, verb)
			}
		}
		return true
	})
	return verbs
}

func gitVerb(words []string) string {
	at := slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == "git" })
	if at < 0 || at > 0 && !slices.Contains(strings.Fields("env command exec time timeout nice nohup sudo"), words[0]) {
		return ""
	}
	for at++; at < len(words) && strings.HasPrefix(words[at], "-"); at++ {
		if slices.Contains(strings.Fields("-C -c --git-dir --work-tree --namespace"), words[at]) {
			at++
		}
	}
	if at >= len(words) {
		return ""
	}
	return words[at]
}
