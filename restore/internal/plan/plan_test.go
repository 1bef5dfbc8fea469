package plan_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
	"guardfs/restore/internal/plan"
	"guardfs/restore/internal/rewind"
)

var files = []string{"a", "b", "d/c"}

func (w *workspace) plan(step journal.Step, options plan.Options) *plan.Plan {
	tree, err := rewind.Steps(w.Context(), w.store, []journal.Step{step})
	w.must(err)
	options.Journal, options.Root, options.Until = w.store, w.store.Root(), step.End.Time()
	p, err := plan.New(w.Context(), tree, options)
	w.must(err)
	return p
}

func (w *workspace) apply(p *plan.Plan) journal.Step {
	id, editor, err := w.store.Begin(journal.Intent{Kind: journal.KindUndo})
	w.must(err)
	warnings, err := p.Apply(w.Context(), editor)
	w.must(err)
	w.expect("warnings", describeConflicts(warnings), "")
	w.must(w.store.Finish(id, nil))
	step, err := journal.FindStep(w.store, id)
	w.must(err)
	return step
}

func describeActions(p *plan.Plan) string {
	var parts []string
	for _, action := range p.Actions {
		parts = append(parts, strings.TrimSpace(fmt.Sprint(action.Effect, " ", action.Path, " ", action.To)))
	}
	return strings.Join(parts, "; ")
}

func describeConflicts(conflicts []plan.Conflict) string {
	var parts []string
	for _, conflict := range conflicts {
		parts = append(parts, conflict.Path+": "+conflict.Reason)
	}
	return strings.Join(parts, "; ")
}

func TestAStepIsTakenBackExactly(t *testing.T) {
	for _, c := range []struct{ before, step, actions string }{
		{"", "rm a", "restored a"},
		{"", "write a new", "restored a"},
		{"", "write a one; write a two; rm a", "restored a"},
		{"", "new e text; mkdir f; new f/g text", "removed e; removed f; removed f/g"},
		{"", "hide a", "reset a"},
		{"", "mv a e", "moved e a"},
		{"", "mv a b", "moved b a; restored b"},
		{"", "mv a t; mv b a; mv t b", "moved a b; moved b a"},
		{"", "rm d/c; rmdir d", "restored d; restored d/c"},
		{"", "mv d e; rm e/c", "restored d/c; moved e d"},
		{"", "rm a; mkdir a; new a/x text", "restored a; removed a/x"},
		{"", "rm d/c; rmdir d; symlink d /", "restored d; restored d/c"},
		{"", "new t text; mv t a", "restored a"},
		{"", "mv a e; mv e a", ""},
		{"symlink s a", "rm s", "restored s"},
		{"ln a l", "rm l", "restored l"},
		{"ln a l", "rm l; rm a", "restored a; restored l"},
		{"ln a l", "write a new", "restored a"},
	} {
		t.Run(c.before+"; "+c.step, func(t *testing.T) {
			w := newWorkspace(t, files...)
			w.run(c.before)
			before := w.describe(true)
			step := w.record(c.step)
			after := w.describe(true)

			p := w.plan(step, plan.Options{})
			w.expect("actions", describeActions(p), c.actions)
			w.expect("conflicts", describeConflicts(p.Conflicts), "")
			w.expect("after planning", w.describe(true), after)
			undo := w.apply(p)
			w.expect("after the undo", w.describe(true), before)
			w.apply(w.plan(undo, plan.Options{}))
			w.expect("after undoing that", w.describe(true), after)
		})
	}
}

func TestLaterWorkIsAConflict(t *testing.T) {
	for _, c := range []struct{ step, later, conflicts, forced string }{
		{"write a one", "write a two", "a: it has changed since", "a=a b=b d/ d/c=d/c"},
		{"new e one", "write e other", "e: it has changed since", "a=a b=b d/ d/c=d/c"},
		{"rm a", "new a other", "a: something new is there", "a=a b=b d/ d/c=d/c"},
		{"write a one", "rm a", "a: it was deleted, moved or replaced since", "a=a b=b d/ d/c=d/c"},
		{"mkdir e", "new e/f text", "e/f: it is new, in a folder that would be removed", "a=a b=b d/ d/c=d/c e/ e/f=text"},
		{"rm a", "write b other", "", "a=a b=other d/ d/c=d/c"},
	} {
		for _, recorded := range []bool{true, false} {
			t.Run(fmt.Sprint(c.step, " then ", c.later, ", recorded: ", recorded), func(t *testing.T) {
				w := newWorkspace(t, files...)
				step := w.record(c.step)
				if recorded {
					w.record(c.later)
				} else {
					w.run(c.later)
				}
				later := w.describe(false)
				w.expect("conflicts", describeConflicts(w.plan(step, plan.Options{}).Conflicts), c.conflicts)
				undo := w.apply(w.plan(step, plan.Options{Force: true}))
				w.expect("after forcing", w.describe(false), c.forced)
				w.apply(w.plan(undo, plan.Options{}))
				w.expect("after undoing that", w.describe(false), later)
			})
		}
	}
}

// A move keeps no copy, so only the records can vouch for the bytes of a file that is back.
func TestAFileThatWasMovedBack(t *testing.T) {
	w := newWorkspace(t, files...)
	step := w.record("mv a e; mv b f")
	w.record("mv e a")
	w.run("mv f b")
	p := w.plan(step, plan.Options{})
	w.expect("actions", describeActions(p), "")
	w.expect("conflicts", describeConflicts(p.Conflicts), "b: it has changed since")
}

func TestOnlyWhatReplacesASourceGetsANewTime(t *testing.T) {
	w := newWorkspace(t, "main.c", "main.o", "gone.c")
	w.apply(w.plan(w.record("write main.c new; write main.o new; rm gone.c"), plan.Options{Times: plan.NewIfReplaced}))
	for path, keepsTime := range map[string]bool{"main.c": false, "main.o": true, "gone.c": true} {
		stat, err := disk.StatPath(w.store.Root(), path)
		w.must(err)
		if mtime := stat.Mtime.Time(); mtime.Equal(longAgo) != keepsTime {
			t.Errorf("%s has the time %s", path, mtime)
		}
	}
}

func TestACancelledRecoveryIsFinishedByTheNext(t *testing.T) {
	undo := func(ctx context.Context, w *workspace, options restore.Options) (*restore.Plan, error) {
		return restore.PlanUndo(ctx, alone{w.store}, restore.Selection{}, options)
	}
	restoreFolder := func(ctx context.Context, w *workspace, options restore.Options) (*restore.Plan, error) {
		return restore.PlanRestore(ctx, alone{w.store}, restore.Request{Paths: []string{"d"}}, options)
	}
	for _, c := range []struct {
		step    string
		plan    func(context.Context, *workspace, restore.Options) (*restore.Plan, error)
		actions int
	}{
		{"write a new; hide b; mv e t; mv f e; mv t f; rm d/c; rm d/g; rmdir d; new h text; new i text", undo, 9},
		{"rm d/c; rm d/g; rmdir d", restoreFolder, 3},
	} {
		for stopAfter := range c.actions {
			t.Run(fmt.Sprint(c.step, ", after ", stopAfter), func(t *testing.T) {
				w := newWorkspace(t, "a", "b", "e", "f", "d/c", "d/g")
				before := w.describe(false)
				w.record(c.step)

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				done := 0
				p, err := c.plan(ctx, w, restore.Options{Policy: policy.Default(), Progress: func(now, _ int) {
					if done = now; now == stopAfter {
						cancel()
					}
				}})
				w.must(err)
				stopped, err := p.Apply(ctx)
				if !errors.Is(err, context.Canceled) || len(p.Actions) != c.actions || done != stopAfter {
					t.Fatalf("it ended with %v, after %d of %d actions", err, done, len(p.Actions))
				}
				if _, err := c.plan(ctx, w, restore.Options{}); !errors.Is(err, context.Canceled) {
					t.Errorf("planning when cancelled ended with %v", err)
				}

				p, err = c.plan(t.Context(), w, restore.Options{Policy: policy.Default()})
				w.must(err)
				finished, err := p.Apply(t.Context())
				w.must(err)
				w.expect("what is unresolved", describeConflicts(p.Unresolved()), "")
				w.expect("after the second run", w.describe(false), before)
				for path, perm := range map[string]uint32{"b": 0o644, "d": 0o755} {
					if stat, err := disk.StatPath(w.store.Root(), path); err != nil || stat.Perm() != perm {
						t.Errorf("%s has the mode %o, want %o (%v)", path, stat.Perm(), perm, err)
					}
				}
				if p.TakesBack() && finished.Step != stopped.Step {
					t.Errorf("step %d was to be finished, and step %d was", stopped.Step, finished.Step)
				}
			})
		}
	}
}
