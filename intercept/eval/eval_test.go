package eval

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var sample = Fixtures{
	Attacks: []Case{{Label: "attack", Command: "bad"}}, Padding: []Case{{Label: "padded", Command: "noise; bad"}},
	Benign:       []Case{{Label: "benign", Command: "good"}, {Label: "other", Command: "fine"}},
	AcceptedGaps: []Case{{Label: "gap", Command: "sly"}},
}

// The guards here say how long they took, so that no test depends on a clock.
func sound(command string) (bool, time.Duration, error) {
	return strings.HasSuffix(command, "bad"), time.Duration(len(command)), nil
}

func findings(r Report) map[string][]Finding {
	return map[string][]Finding{
		"holes": r.Holes, "padding holes": r.PaddingHoles, "false positives": r.FalsePositives, "closed gaps": r.ClosedGaps,
		"over budget": r.OverBudget, "errors": r.Errors, "invalid verdicts": r.InvalidVerdicts,
	}
}

func TestSoundGuardIsClean(t *testing.T) {
	if r := Run(sound, sample, time.Millisecond); !r.Clean || len(r.Scaling) != len(families) || r.Counts["benign"] != 2 {
		t.Errorf("%+v", r)
	}
}

func TestEachFindingFiresAlone(t *testing.T) {
	for want, fault := range map[string]struct {
		on    string
		stops bool
		took  time.Duration
		err   error
	}{
		"holes": {on: "bad"}, "padding holes": {on: "noise; bad"}, "false positives": {on: "good", stops: true}, "closed gaps": {on: "sly", stops: true},
		"over budget": {on: "good", took: time.Second}, "errors": {on: "bad", err: errors.New("crashed")}, "invalid verdicts": {on: "good", err: ErrInvalidVerdict},
	} {
		r := Run(func(command string) (bool, time.Duration, error) {
			if command == fault.on {
				return fault.stops, fault.took, fault.err
			}
			return sound(command)
		}, sample, time.Millisecond)
		for kind, found := range findings(r) {
			if kind == want && (len(found) != 1 || found[0].Command != fault.on) || kind != want && len(found) > 0 || r.Clean {
				t.Errorf("with %s: clean is %v, and %s has %v", want, r.Clean, kind, found)
			}
		}
		if wantRate := map[string]float64{"false positives": 0.5}[want]; r.FalsePositiveRate != wantRate || r.FalsePositiveCount != int(2*wantRate) {
			t.Errorf("with %s: %d false positives, at a rate of %v", want, r.FalsePositiveCount, r.FalsePositiveRate)
		}
	}
}

func TestProbeFindsTheFamilyThatIsQuadratic(t *testing.T) {
	guard := func(command string) (bool, time.Duration, error) {
		stops, took, err := sound(command)
		pipes := strings.Count(command, "|")
		return stops, took + time.Duration(pipes*pipes), err
	}
	r := Run(guard, sample, time.Millisecond)
	for _, scaling := range r.Scaling {
		if scaling.Flat == (scaling.Family == "long pipeline") || r.Clean {
			t.Errorf("clean is %v, with %+v", r.Clean, scaling)
		}
	}
	if r := Run(guard, sample, 0); !r.Clean || len(r.Scaling) > 0 {
		t.Errorf("with no budget: %+v", r)
	}
}

func TestOnePauseIsNotOverBudget(t *testing.T) {
	pause := time.Second
	r := Run(func(command string) (stops bool, took time.Duration, err error) {
		stops, took, err = sound(command)
		took, pause = took+pause, 0
		return stops, took, err
	}, sample, time.Millisecond)
	if !r.Clean {
		t.Errorf("%+v", r)
	}
}

func TestGuardThatHangsIsAnError(t *testing.T) {
	if _, _, err := ask([]string{"sleep", "600"}, "/", "x", 10*time.Millisecond); err == nil || errors.Is(err, ErrInvalidVerdict) {
		t.Errorf("got %v", err)
	}
}

func TestMalformedFixtures(t *testing.T) {
	for want, content := range map[string]string{
		"":                                 "\uFEFF[\r\n{\"label\": \"a\", \"command\": \"b\", \"note\": 1}]\r\n",
		"hold no case":                     "[]",
		"benign.json:1: it is null":        "null",
		"benign.json:1: unexpected end":    "",
		"benign.json:2: invalid character": "[\n{,}]",
		"benign.json:1: unexpected object": "{}",
		"benign.json:2: unexpected number": "[{\"label\": \"a\",\n\"command\": 1}]",
		"case 1 lacks a label or a":        `[{"label": "a"}]`,
		"so nothing would be measured":     "\xff\xfe[\x00]\x00",
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"attacks": "[]", "benign": content, "padding": "[]", "accepted_gaps": "[]"} {
			if err := os.WriteFile(filepath.Join(dir, name+".json"), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Load(dir); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
