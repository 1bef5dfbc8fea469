package layout

import (
	"bytes"
	"os"
	"path/filepath"

	"guardfs/policy"
)

// hideFromGit keeps the store out of `git status`, and out of reach of `git
// clean`, which passes over anything that looks like a repository. It is best
// effort, since .git may be read-only, and repeated, since `git clean -x`
// removes the ignore file.
func hideFromGit(workspace *os.Root) {
	const repository = Folder + "/.git/"
	for path, content := range map[string]string{
		policy.StoreName + "/.gitignore": "*\n",
		repository + "HEAD":              "ref: refs/heads/main\n",
		repository + "objects/.keep":     "\n",
		repository + "refs/.keep":        "\n",
	} {
		if info, err := workspace.Lstat(path); err != nil || info.Size() == 0 {
			_ = workspace.MkdirAll(filepath.Dir(path), 0o700)
			_ = workspace.WriteFile(path, []byte(content), 0o600)
		}
	}
}

// excludeFromGit hides the store even once `git clean -x` has taken its ignore file.
func excludeFromGit(workspace *os.Root) {
	const exclude, line = ".git/info/exclude", "/" + policy.StoreName + "/\n"
	if _, err := workspace.Lstat(".git/HEAD"); err != nil {
		return
	}
	var text []byte
	if info, err := workspace.Lstat(exclude); err == nil {
		if !info.Mode().IsRegular() {
			return
		}
		if text, err = workspace.ReadFile(exclude); err != nil || bytes.Contains(text, []byte(line[:len(line)-1])) {
			return
		}
	}
	_ = workspace.Mkdir(".git/info", 0o755)
	file, err := workspace.OpenFile(exclude, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	if len(text) > 0 && text[len(text)-1] != '\n' {
		_, _ = file.WriteString("\n")
	}
	_, _ = file.WriteString(line)
}
