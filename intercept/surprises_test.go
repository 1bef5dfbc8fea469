package intercept

import "testing"

func TestSurprisesEndAtTheRoot(t *testing.T) {
	env := testEnvironment()
	env.Workspace = "/"
	assessment := testChecker(t, env).Assess(Request{Dir: "/home/dev", Command: "cd dev"})
	if found := assessment.Surprises(nil); found != nil {
		t.Errorf("got %v", found)
	}
}
