package usage

import "testing"

func TestRoffKeepsTextFromBeingARequest(t *testing.T) {
	if got, want := roff(".git\n.so x\n'a \\n"), "\\&.git\n\\&.so x\n\\(aqa \\en"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
