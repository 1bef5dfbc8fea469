//go:build linux

package e2e

import (
	"regexp"
	"slices"
	"testing"
)

// typedCommands each make one step. The log cannot know what was typed, so a label is a pattern.
var typedCommands = []struct{ line, label string }{
	{"rm a", `^rm a$`},
	{"mv b 'b 2'", `^mv b 'b 2'$`},
	{"echo one > c", `sh|echo`},
	{"echo two > c", `sh|echo`},
	{"sh -c 'sleep 0.3; echo x' > d", `sleep 0.3; echo x`},
	{"sh -c 'rm e; echo x' | tee f", `^rm e; echo x \| tee f$`},
	{"sed -i s/g/x/ g", `^sed -i s/g/x/ g$`},
	{"sh -c 'rm h; sleep 2; rm i'", `^rm h; sleep 2; rm i$`},
	{"sed s/x/y/ g > j", `^sed s/x/y/ g|sh`},
	{"rm j & wait", `^rm j$`},
	{"rm k; echo x > l; mv m n", `^rm k; mv m n$`},
	{"for f in o p q r s t; do rm $f; done", `^rm o; rm p; rm q; rm r; \.\.\.$`},
}

func TestSessionHasAStepForEachTypedCommand(t *testing.T) {
	t.Parallel()
	for name, start := range map[string][]string{
		"bash":               {"guardfs", "run", "--", "bash", "--norc"},
		"dash":               {"guardfs", "run", "--", "dash"},
		"bash under a mount": {"sh", "-ec", `guardfs mount; cd "$PWD"; exec bash --norc`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.sh("for f in a b c d e f g h i j k l m o p q r s t; do echo $f > $f; done")
			c := r.console(start...)
			c.expect(shellPrompt)
			var trees []snapshot
			for _, command := range typedCommands {
				trees = append(trees, r.snapshot())
				c.enter("ls")
				c.enter(command.line)
			}

			steps := r.steps()
			slices.Reverse(steps)
			if len(steps) != len(typedCommands) {
				t.Fatalf("want %d steps:\n%s", len(typedCommands), r.guardfs("log"))
			}
			for i, command := range typedCommands {
				if !regexp.MustCompile(command.label).MatchString(steps[i].Command) || steps[i].Session != steps[0].Session {
					t.Errorf("%q is logged as %q, in session %s", command.line, steps[i].Command, steps[i].Session)
				}
			}
			for i, tree := range slices.Backward(trees) {
				c.enter("guardfs undo")
				r.expectTree(tree, "after undoing "+typedCommands[i].line)
			}
			c.press("exit\n")
			c.expectExit(0)
		})
	}
}

func TestSessionSummaryUndoesAllThatWasTyped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("mkdir dir; echo a > dir/a; echo b > b")
	before := r.snapshot()
	c := r.console("bash", "--norc")
	c.expect(shellPrompt)
	for _, line := range []string{"guardfs run -- bash --norc", "rm -r dir", "echo new > b", "touch c"} {
		c.enter(line)
	}
	summary := c.enter("exit")
	hint := regexp.MustCompile(`(?s)deleted +dir/.*overwritten +b.*created +c.*(guardfs undo --session \w+)`).FindStringSubmatch(summary)
	if hint == nil {
		t.Fatalf("the summary is:\n%s", summary)
	}
	c.enter(hint[1])
	r.expectTree(before, "after "+hint[1])
}

// The shell that types `guardfs mount` is inside already, and so beneath the mount until it enters again.
func TestSessionOfTheShellThatMounts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("echo a > a")
	before := r.snapshot()
	c := r.console("bash", "--norc")
	c.expect(shellPrompt)
	c.press("guardfs mount\n")
	c.expect("`cd \\.`.*bash")
	c.expect(shellPrompt)
	c.enter("cd .")
	c.enter("rm a")
	if steps := r.steps(); len(steps) != 1 || steps[0].Command != "rm a" {
		t.Fatalf("the log is:\n%s", r.guardfs("log"))
	}
	c.enter("guardfs undo")
	r.expectTree(before, "after the undo")
	c.press("guardfs unmount\n")
	c.expect("held by bash.*cd out")
	c.expect(shellPrompt)
	c.enter("cd .. && guardfs unmount ws")
	c.expectUnmounted()
}
