package main

import (
	"cmp"
	"errors"
	"fmt"

	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

// withWorkspace opens the workspace for the length of use.
func (in *invocation) withWorkspace(options journal.Options, use func(*workspace.Workspace) error) error {
	w, err := workspace.Open(in.workspace, options, notify)
	if errors.Is(err, journal.ErrNoStore) {
		return fmt.Errorf("%w (%s); guardfs keeps only what happens under `guardfs run -- COMMAND` or `guardfs mount`; if that was in another folder, cd there", err, text.Quote(in.workspace))
	}
	if err != nil {
		return err
	}
	if w.Salvaged {
		notify("the journal is damaged, and cannot be repaired on this disk; going on with what can be read of it, and with every kept file")
	}
	if options.Rebuild {
		_ = w.ResolveHolds() // damage is what use is here for
		err = use(w)
		return cmp.Or(err, w.Close())
	}
	return w.Use(use)
}

// withRecords does nothing if there are none yet, or they cannot be opened. Then no hook has been heard from.
func (in *invocation) withRecords(use func(journal.Journal)) {
	if w, err := workspace.OpenRecords(in.workspace, workspace.IsMarked(in.workspace), false, notify); err == nil {
		defer w.Close()
		use(w)
	}
}
