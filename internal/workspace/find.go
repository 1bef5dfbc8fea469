package workspace

import (
	"fmt"
	"os"
	"path/filepath"

	"guardfs/internal/mounts"
	"guardfs/policy"
)

// Find returns the workspace of dir, which is absolute and free of symlinks:
// the mount that holds it, else the nearest folder with a store, else with
// .git, else dir itself. It never picks / or the home folder by itself.
func Find(dir string) (string, error) {
	if above := mounts.Above(dir); above != "" {
		return above, nil
	}
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	tooBroad := func(dir string) bool { return dir == "/" || dir == home }
	nearest := func(marker string) string {
		for at := dir; ; at = filepath.Dir(at) {
			if _, err := os.Lstat(filepath.Join(at, marker)); err == nil {
				return at
			}
			if at == "/" {
				return ""
			}
		}
	}
	store, repository := nearest(policy.StoreName), nearest(".git")
	if tooBroad(repository) {
		repository = ""
	}
	switch {
	// A store in the home folder means that it was named once. That does not make it every project's.
	case store != "" && (!tooBroad(store) || repository == ""):
		return store, nil
	case repository != "":
		return repository, nil
	case tooBroad(dir):
		return "", fmt.Errorf("%s is too broad to be taken for a workspace; go to a project folder, or name it: guardfs mount DIR", dir)
	}
	return dir, nil
}

// FindAny is [Find] for the classifier, which also works where there is no workspace. It then returns "".
func FindAny(dir string) string {
	path, _ := Find(dir)
	return path
}

// IsMarked reports whether a workspace is one by its mount, store or repository, and not just a folder.
func IsMarked(path string) bool {
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(path, name))
		return err == nil
	}
	return path != "" && (mounts.Above(path) != "" || exists(policy.StoreName) || exists(".git"))
}
