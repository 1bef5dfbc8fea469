// Package agenttest tests guardfs with the real agent clients. Each test plays the model, one tool
// call at a time. Only scripts/test-agents runs them, since a client must be kept off the network.
package agenttest

import (
	"bytes"
	"context"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience bounds a command, and each wait for a client.
const patience = time.Minute

// A rig is a throwaway home with a workspace in it, and a mock model for the client under test.
type rig struct {
	*testing.T
	agent  string
	client client
	model  *model
	url    string
	home   string
	dir    string // the workspace
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, agent: os.Getenv("GUARDFS_TEST_AGENT"), model: newModel()}
	var known bool
	if r.client, known = clients[r.agent]; !known {
		t.Skip("needs a real client in namespaces of its own: run scripts/test-agents")
	}
	interfaces, err := net.Interfaces()
	r.check(err)
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			t.Fatalf("a client could reach the network through %s: run scripts/test-agents", each.Name)
		}
	}
	server := httptest.NewServer(r.model)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	// Not in /tmp, which the sandboxes leave writable and the classifier takes for scratch.
	// It goes with the namespace's root, as does any mount that a failed test leaves.
	r.home, err = os.MkdirTemp("/home", "u")
	r.check(err)
	r.url, r.dir = server.URL, filepath.Join(r.home, "ws")
	r.check(os.Mkdir(r.dir, 0o755))
	r.run("git", "init", "--quiet")
	// Codex runs commands in a login shell, and Debian's /etc/profile gives that a PATH without guardfs.
	r.write(filepath.Join(r.home, ".profile"), "export PATH="+os.Getenv("PATH")+"\n")
	if r.client.settings != nil {
		for name, text := range r.client.settings(r.url, r.dir) {
			r.write(filepath.Join(r.home, name), text)
		}
	}
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// path takes a relative name to be in the workspace.
func (r *rig) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

func (r *rig) write(name, text string) {
	r.Helper()
	r.check(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	r.check(os.WriteFile(r.path(name), []byte(text), 0o644))
}

func (r *rig) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.WaitDelay = r.dir, 5*time.Second
	cmd.Env = []string{"HOME=" + r.home, "USER=nobody", "SHELL=/bin/bash", "TERM=xterm-256color",
		"LANG=C.UTF-8", "PATH=" + os.Getenv("PATH")}
	return cmd
}

// run runs a program as the person would. It must succeed, and its standard output is returned.
func (r *rig) run(args ...string) string {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := r.command(ctx, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		r.Fatalf("%q: %v\n%s%s", args, err, stdout, &stderr)
	}
	return string(stdout)
}
