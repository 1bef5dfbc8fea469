package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestPlugins runs the plugins as installed under Node, with a mocked agent and a fake guardfs.
func TestPlugins(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil && os.Getenv("CI") == "" {
		t.Skip("Node.js is not installed")
	}
	s := newScene(t)
	fake := s.path(`it's "$&" here/guardfs`)
	s.must(os.Mkdir(filepath.Dir(fake), 0o755))
	s.install(s.project("opencode"), fake)
	s.install(s.user("dsh"), fake)
	node := exec.Command("node", "testdata/plugins.test.mjs")
	node.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.path("home"), "WORKSPACE=" + s.path("ws"), "FAKE=" + fake}
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
