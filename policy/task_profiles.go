package policy

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"guardfs/internal/agents"
	"guardfs/internal/disk"
	"guardfs/internal/text"
)

//go:embed profiles
var profileFiles embed.FS

// A profile is the commands that one kind of project needs. Its name is its path below profiles/.
type profile struct {
	// Files are patterns for the names of the files that show such a project.
	Files []string `toml:"files"`
	// Dependency is a package that the file, a package.json, must also depend on.
	Dependency string   `toml:"dependency"`
	Commands   []string `toml:"commands"`
}

var profiles = sync.OnceValue(func() map[string]profile {
	all := map[string]profile{}
	files, _ := fs.Glob(profileFiles, "profiles/*/*.toml")
	for _, file := range files {
		var p profile
		content, _ := profileFiles.ReadFile(file)
		if err := toml.NewDecoder(bytes.NewReader(content)).DisallowUnknownFields().Decode(&p); err != nil {
			panic(err) // the tests read them all
		}
		all[strings.TrimSuffix(strings.TrimPrefix(file, "profiles/"), ".toml")] = p
	}
	return all
})

func (t *Task) addProfile(name string) error {
	if _, known := profiles()[name]; !known {
		return fmt.Errorf("is an unknown profile; choose from %s", strings.Join(slices.Sorted(maps.Keys(profiles())), ", "))
	}
	t.expand(name)
	return nil
}

func (t *Task) expand(profile string) {
	t.Profiles = appendNew(t.Profiles, profile)
	for _, command := range profiles()[profile].Commands {
		t.AllowCommands = appendNew(t.AllowCommands, command)
	}
}

// notTheProject names the folders whose manifests are a tool's or a dependency's, besides the known agents' own.
var notTheProject = strings.Fields(`.git .guardfs .eval-magic-outputs target node_modules .venv .agents .cline .github .windsurf`)

func detectTask(source, workspace string) *Task {
	found := map[string]bool{}
	if workspace != "" {
		detect(workspace, true, found)
	}
	task := newTask(source)
	task.Detected = true
	for _, name := range slices.Sorted(maps.Keys(found)) {
		task.expand(name)
	}
	return task
}

// detect enters no symlink. What cannot be read shows no profile, which only allows less.
func detect(dir string, isRoot bool, found map[string]bool) {
	entries, _ := os.ReadDir(dir)
	isSkill := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "SKILL.md" })
	if isSkill && !isRoot {
		return
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			if !slices.Contains(notTheProject, entry.Name()) && !agents.IsFolder(entry.Name()) {
				detect(path, false, found)
			}
			continue
		}
		for name, p := range profiles() {
			if !found[name] && p.isShownBy(path) {
				found[name] = true
			}
		}
	}
}

func (p profile) isShownBy(file string) bool {
	named := slices.ContainsFunc(p.Files, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, filepath.Base(file))
		return matches
	})
	return named && (p.Dependency == "" || dependsOn(file, p.Dependency))
}

func dependsOn(manifest, dependency string) bool {
	const maxManifest = 4 << 20
	var sections object
	content, err := disk.ReadRegular(manifest, maxManifest)
	if err != nil || json.Unmarshal(text.Decode(content), &sections) != nil {
		return false
	}
	return slices.ContainsFunc([]string{"dependencies", "devDependencies", "optionalDependencies", "peerDependencies"}, func(section string) bool {
		var packages object
		return json.Unmarshal(sections[section], &packages) == nil && packages[dependency] != nil
	})
}
