package main

import (
	"fmt"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/journal"
	"guardfs/restore"
)

type fileDiffJSON struct {
	render.ItemJSON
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

func fileDiffToJSON(file fileDiff, withPatch bool) fileDiffJSON {
	toJSON := func(side *restore.Side) *diffSideJSON {
		if side == nil || file.Unknown != "" {
			return nil
		}
		return &diffSideJSON{fmt.Sprintf("%04o", side.Perm()), sizeOfSide(side)}
	}
	side := file.Either()
	item := restore.Item{Effect: effectOfPair(file.Pair), Path: side.Path, Type: side.Type(), Size: sizeOfSide(side)}
	if item.Effect == journal.Moved {
		item.Path, item.To = file.Old.Path, file.New.Path
	}
	converted := fileDiffJSON{
		ItemJSON: render.ItemToJSON(item), Old: toJSON(file.Old), New: toJSON(file.New),
		Complete: file.missing == "" && file.exceeds == 0, Notes: file.notes(),
	}
	if file.inPatch() {
		converted.Added, converted.Removed, converted.Binary = file.patch.Added, file.patch.Removed, file.patch.Binary
		if withPatch {
			converted.Patch = string(file.patch.Bytes())
			converted.PatchBase64 = render.ExactBytes(converted.Patch)
		}
	}
	return converted
}
