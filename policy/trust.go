package policy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"guardfs/internal/disk"
	"guardfs/policy/internal/tomlfile"
)

// Trust validates the workspace file as it is now, and returns the record that makes Load trust that
// exact content in that workspace. The caller creates the folders and writes content to file.
func Trust(workspace string) (file string, content []byte, err error) {
	path := filepath.Join(workspace, FileName)
	local, err := readConfig(path)
	if err != nil {
		return "", nil, err
	}
	if local == nil {
		return "", nil, tomlfile.Errorf(path, 0, "no such file, so there is nothing to trust; create it first")
	}
	return trustRecord(workspace, local.content)
}

// trustIn reports whether this content is trusted, and whether any ever was. It treats a record that
// cannot be read as absent: the file can then only tighten.
func trustIn(workspace string, config []byte) (trusted, once bool) {
	file, want, err := trustRecord(workspace, config)
	if err != nil {
		return false, false
	}
	got, err := disk.ReadRegular(file, int64(len(want)))
	return err == nil && bytes.Equal(got, want), err == nil
}

// trustRecord gives each workspace one record, so trusting new content revokes the old.
func trustRecord(workspace string, config []byte) (file string, content []byte, err error) {
	state := StateFolder()
	if state == "" {
		return "", nil, errors.New("there is nowhere to record trust; set HOME or XDG_STATE_HOME to an absolute path")
	}
	root, err := filepath.Abs(workspace)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return "", nil, fmt.Errorf("find the workspace: %w", err)
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(root)))
	content = fmt.Appendf(nil, "workspace %+q\nsha256 %x\n", root, sha256.Sum256(config))
	return filepath.Join(state, "trust", name), content, nil
}

// StateFolder is where guardfs keeps what belongs to no workspace, or "" if there is no home folder.
func StateFolder() string {
	if state := xdgHome("XDG_STATE_HOME", ".local/state"); state != "" {
		return filepath.Join(state, "guardfs")
	}
	return ""
}
