package render

import (
	"fmt"

	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/compare"
)

type fileDiffJSON struct {
	ItemJSON
	Old         *diffSideJSON `json:"old,omitempty"`
	New         *diffSideJSON `json:"new,omitempty"`
	Added       int           `json:"added"`
	Removed     int           `json:"removed"`
	Binary      bool          `json:"binary"`
	Complete    bool          `json:"complete"`
	Notes       []string      `json:"notes,omitempty"`
	Patch       string        `json:"patch,omitempty"`
	PatchBase64 string        `json:"patch_base64,omitempty"`
}

type diffSideJSON struct {
	Mode string `json:"mode"`
	Size int64  `json:"size"`
}

func fileDiffToJSON(file compare.File, withPatch bool) fileDiffJSON {
	toJSON := func(side *compare.Side) *diffSideJSON {
		if side == nil || file.Unknown != "" {
			return nil
		}
		return &diffSideJSON{fmt.Sprintf("%04o", side.Perm()), side.Length()}
	}
	side := file.Either()
	item := restore.Item{Effect: file.Effect(), Path: side.Path, Type: side.Type(), Size: side.Length()}
	if item.Effect == journal.Moved {
		item.Path, item.To = file.Old.Path, file.New.Path
	}
	converted := fileDiffJSON{
		ItemJSON: ItemToJSON(item), Old: toJSON(file.Old), New: toJSON(file.New),
		Complete: file.Missing == "" && file.Exceeds == 0, Notes: notes(file),
	}
	if file.InPatch() {
		converted.Added, converted.Removed, converted.Binary = file.Patch.Added, file.Patch.Removed, file.Patch.Binary
		if withPatch {
			converted.Patch = string(file.Patch.Bytes())
			converted.PatchBase64 = ExactBytes(converted.Patch)
		}
	}
	return converted
}
