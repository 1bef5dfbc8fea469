package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"guardfs/intercept"
	"guardfs/intercept/eval"
	"guardfs/internal/disk"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
	"guardfs/restore"
)

func minute(n int) time.Time { return time.Date(2026, 1, 31, 14, n, 0, 0, time.UTC) }

func at(n int) disk.Time { return disk.TimeOf(minute(n)) }

// ruling is made in the minute of its number. No command in this file is ever run.
func ruling(id uint64, session, command string, decision policy.Decision) rulings.Ruling {
	return rulings.Ruling{ID: id, Time: at(int(id)), Decision: decision, Call: rulings.Call{Agent: "claude", Session: session, Command: command}}
}

// overridden is a call that was refused, let pass, run and undone, and then an unrelated one that the mount refused.
func overridden() *Trail {
	refused, passed := ruling(1, "s1", "make clean", policy.Ask), ruling(3, "s1", "make clean", policy.Allow)
	refused.Granted, passed.Overrides = new(at(2)), 1
	other := ruling(6, "s2", "touch .env", policy.Allow)
	other.Call.Conversation, other.Gates = "chat", []policy.GateRecord{{Checker: "scan"}}
	return &Trail{
		rulings: []rulings.Ruling{refused, passed, other},
		steps: []journal.Step{
			{ID: 1, Kind: journal.KindCommand, Session: "s1", Start: at(4), Ruling: 3, Expiry: &journal.Expiry{Time: at(8), Code: policy.ExpiredAge}},
			{ID: 2, Kind: journal.KindUndo, Start: at(5), Reverses: []journal.StepID{1}},
			{ID: 3, Kind: journal.KindCommand, Session: "s2", Conversation: "chat", Start: at(7), Ruling: 6},
		},
		refused: map[journal.StepID][]restore.Item{3: {{Path: ".env", Code: policy.BlockProtectedPath}}},
	}
}

func expect[T any](t *testing.T, list []T, describe func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, element := range list {
		got = append(got, describe(element))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func idAndKind(e Entry) string { return e.ID + " " + e.Kind }

func TestEntries(t *testing.T) {
	for name, c := range map[string]struct {
		Filter
		want []string
	}{
		"all, by time":      {Filter{}, []string{"1 verdict", "1 override", "3 verdict", "step-2 restore", "6 gate", "6 verdict", "step-3 refusal", "step-1 expiry"}},
		"decisions":         {Filter{Decisions: []policy.Decision{policy.Ask, policy.Block}}, []string{"1 verdict", "step-3 refusal"}},
		"since, not until":  {Filter{Since: minute(2), Until: minute(5)}, []string{"1 override", "3 verdict"}},
		"session":           {Filter{Session: journal.Session{ID: "s1"}}, []string{"1 verdict", "1 override", "3 verdict", "step-1 expiry"}},
		"an agent's own id": {Filter{Session: journal.Session{ID: "chat"}}, []string{"6 gate", "6 verdict", "step-3 refusal"}},
	} {
		t.Run(name, func(t *testing.T) {
			trail := overridden()
			trail.Filter = c.Filter
			expect(t, trail.Entries(), idAndKind, c.want...)
		})
	}
}

func TestStoryIsTheSameFromEachOfItsParts(t *testing.T) {
	for _, id := range []string{"1", "3", "step-1"} {
		story, found := overridden().Story(id)
		if !found || story.ID != id {
			t.Errorf("the story of %s: found %v, and it is of %q", id, found, story.ID)
		}
		expect(t, story.Events, idAndKind, "1 verdict", "1 override", "3 verdict", "step-2 restore", "step-1 expiry")
		expect(t, story.Followed, func(step journal.Step) string { return idOfStep(step.ID) }, "step-1")
	}
	if _, found := overridden().Story("2"); found {
		t.Error("a ruling that is not on record has a story")
	}
}

func TestFixturesAreWhatPassedUnaided(t *testing.T) {
	trail := overridden()
	below, edit := ruling(7, "s2", "ls", policy.Allow), ruling(8, "s2", "Edit a.txt", policy.Allow)
	trail.workspace, below.Dir, edit.Edits = "/project", "/project/src", []string{"a.txt"}
	trail.rulings = append(trail.rulings, below, edit, ruling(9, "s2", "touch .env", policy.Allow))
	expect(t, trail.Fixtures(), func(c eval.Case) string { return c.Command }, "touch .env", "cd ./src || exit\nls")
}

func TestReplayJudgesByTheFrozenTask(t *testing.T) {
	path := emptyProject(t)
	frozen := policy.Default()
	frozen.Task = &policy.Task{AllowCommands: []string{"go test"}}
	encoded, err := json.Marshal(frozen)
	if err != nil {
		t.Fatal(err)
	}
	trail := &Trail{Filter: Filter{Session: journal.Session{ID: "s1", Policy: encoded}}, workspace: path, rulings: []rulings.Ruling{
		ruling(1, "s1", "go test ./...", policy.Allow), ruling(2, "s1", "touch /srv/note", policy.Block),
		ruling(3, "s1", "touch /srv/asked", policy.Allow), ruling(4, "s2", "touch /srv/other", policy.Allow),
	}}
	trail.rulings[2].Question = true
	for i := range trail.rulings {
		trail.rulings[i].Dir = path
	}
	trail.steps = []journal.Step{{ID: 1, Kind: journal.KindCommand, Session: "s1", Start: at(5), Command: "touch /srv/unhooked"}}
	replay, err := trail.Replay()
	if err != nil || replay.Commands != 3 || !replay.HadTask {
		t.Fatalf("got %+v, %v; want 3 commands and a task", replay, err)
	}
	expect(t, replay.Strays, func(s Stray) string { return fmt.Sprintf("%s %s %v", s.ID, s.Kind, s.Stopped) },
		"2 "+intercept.StrayWriteOutside+" true", "step-1 "+intercept.StrayWriteOutside+" false")
}

func emptyProject(t *testing.T) string {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("XDG_CONFIG_HOME", "")
	return workspace.RealPath(t.TempDir())
}

func TestRead(t *testing.T) {
	path, notify := emptyProject(t), func(message string) { t.Error(message) }
	trail, err := Read(t.Context(), path, "", Filter{}, notify)
	if err != nil {
		t.Fatal(err)
	}
	if made, _ := os.ReadDir(path); len(made)+len(trail.Entries()) > 0 {
		t.Errorf("with nothing on record, reading made %v and found %v", made, trail.Entries())
	}
	err = workspace.With(path, journal.Options{Create: true}, notify, func(w *workspace.Workspace) error {
		_, first := w.Record(ruling(1, "", "ls", policy.Allow))
		_, second := w.Record(ruling(2, "", "pwd", policy.Allow))
		return errors.Join(first, second)
	})
	if err == nil {
		trail, err = Read(t.Context(), path, "", Filter{}, notify)
	}
	if err != nil {
		t.Fatal(err)
	}
	expect(t, trail.Entries(), func(e Entry) string { return e.ID + " " + e.Command }, "1 ls", "2 pwd")
}
