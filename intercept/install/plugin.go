package install

import (
	"encoding/json"
	"fmt"
	"strings"

	"guardfs/intercept/install/internal/patchlist"
)

// pluginSource joins an agent's module and the one that it imports into a single file. The latter's
// exports become private, since OpenCode calls every export as a plugin.
func pluginSource(agent, binary string) string {
	path, _ := json.Marshal(binary)
	shared := strings.NewReplacer("\nexport ", "\n", `"/path/to/guardfs"`, string(path)).Replace(asset("plugins/hook.mjs"))
	_, own, _ := strings.Cut(asset("plugins/"+agent+".mjs"), `from "./hook.mjs";`+"\n")
	return shared + own
}

func (j *job) addPlugin(at location, binary string) error {
	file, err := at.read()
	if err != nil {
		return err
	}
	if file.Exists && !unedited(file.Path, file.Content) {
		return notAsWritten(file.Path)
	}
	j.write(file, stamp(file.Path, pluginSource(j.Agent, binary)))
	return nil
}

func (j *job) removePlugin(at location) error {
	file, err := at.read()
	switch {
	case err != nil:
		return err
	case unedited(file.Path, file.Content):
		j.delete(file, at)
	case stamped(file.Content):
		return notAsWritten(file.Path) // to pass over it would report as gone a hook that still fires
	}
	return nil
}

func notAsWritten(path string) error {
	return fmt.Errorf("%s was edited, or is not from guardfs; nothing was changed, so move the file away and try again", path)
}

// openCodePlugin needs no registration: OpenCode loads whatever is in the folder.
type openCodePlugin struct{}

func (openCodePlugin) add(j *job, binary string) error { return j.addPlugin(j.hookFile, binary) }

func (openCodePlugin) remove(j *job) error { return j.removePlugin(j.hookFile) }

func (openCodePlugin) present(j *job) bool {
	file, err := j.hookFile.read()
	return err == nil && stamped(file.Content)
}

func (openCodePlugin) flaw(j *job) Flaw {
	if file, err := j.hookFile.read(); err == nil && unedited(file.Path, file.Content) && !strings.Contains(file.Content, "session.idle") {
		return Flaw{Cause: "it does not report a failed call or the end of a turn", Outdated: true}
	}
	return Flaw{}
}

// dshPlugin is a module and the row of DSH's patch list that loads it.
type dshPlugin struct{}

const dshRow = "guardfs"

func (dshPlugin) module(j *job) location {
	_, below := j.agent.Locate(j.agent.Module, j.Getenv)
	return location{j.hookFile.base, below}
}

func (d dshPlugin) add(j *job, binary string) error {
	// The module comes first, so that the row never names a file that is missing.
	if err := j.addPlugin(d.module(j), binary); err != nil {
		return err
	}
	file, err := j.hookFile.read()
	if err != nil {
		return err
	}
	text, err := patchlist.Insert(file.Content, dshRow, d.module(j).path())
	if err != nil {
		return refusal(file, err)
	}
	j.write(file, text)
	return nil
}

func (d dshPlugin) remove(j *job) error {
	file, err := j.hookFile.read()
	if err != nil {
		return err
	}
	switch text, err := patchlist.Remove(file.Content, dshRow); {
	case err != nil:
		return refusal(file, err)
	case text == file.Content:
	case text == "" && !file.Linked:
		j.delete(file, j.hookFile)
	default:
		j.write(file, text)
	}
	return j.removePlugin(d.module(j))
}

func (dshPlugin) flaw(*job) Flaw { return Flaw{} }

func (dshPlugin) present(j *job) bool {
	file, err := j.hookFile.read()
	return err == nil && patchlist.Has(file.Content, dshRow)
}
