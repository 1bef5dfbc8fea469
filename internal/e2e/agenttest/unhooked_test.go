package agenttest

import "testing"

func TestMountWithoutHooks(t *testing.T) {
	r := newRig(t)
	r.write("data.txt", "data\n")
	r.write("notes.txt", "old\n")

	c := r.start(guarded, r.client.approving)
	r.wantNoFile("data.txt", c.shell("rm data.txt"))
	c.overwrite("notes.txt", "old\n", "new\n")
	c.finish()

	told := r.run("guardfs", "undo", "--session", "last")
	r.wantFile("data.txt", "data\n", told)
	r.wantFile("notes.txt", "old\n", told)
}
