package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
)

// withJournal opens the workspace's history for the length of use.
func (in *invocation) withJournal(options journal.Options, use func(journal.Journal) error) error {
	j, err := service.Open(in.workspace, options, notify)
	if errors.Is(err, journal.ErrNoStore) {
		return fmt.Errorf("%w (%s); guardfs keeps only what happens under `guardfs run -- COMMAND` or `guardfs mount`; if that was in another folder, cd there", err, text.Quote(in.workspace))
	}
	if err != nil {
		return err
	}
	if store, ok := j.(*journal.Store); ok && store.Salvaged() {
		notify("the journal is damaged, and cannot be repaired on this disk; going on with what can be read of it, and with every kept file")
	}
	if options.Rebuild {
		_ = j.SettleHolds() // damage is what use is here for
		err = use(j)
		return cmp.Or(err, j.Close())
	}
	return useSettled(j, use)
}

// useSettled lets use see what the holds turned out to be, and closes the journal.
// If any read has met damage, that is the outcome, even where use could do without the answer.
func useSettled(j journal.Journal, use func(journal.Journal) error) error {
	damageMet := j.(damageWatcher).WatchDamage()
	_ = j.SettleHolds() // they stay as they are, and a full disk must not shut a person out
	err := damageMet()
	if err == nil {
		err = use(j)
	}
	if !errors.Is(err, journal.ErrDamaged) {
		err = cmp.Or(damageMet(), err)
	}
	return cmp.Or(err, j.Close())
}

// A damageWatcher is a store or the mount's client.
type damageWatcher interface{ WatchDamage() (met func() error) }

// policyOf returns the policy that holds: the frozen one under a mount, else that of the files.
func (in *invocation) policyOf(j journal.Journal) (*policy.Policy, error) {
	if client, mounted := j.(*service.Client); mounted {
		return client.Status.Policy, nil
	}
	return policy.Load(in.workspace)
}

// openRecords opens the journal that has the workspace's rulings. A folder that is nobody's project gets
// no store for those alone, since it would then be the workspace of all below it.
func openRecords(workspace string, own, create bool) (j journal.Journal, elsewhere bool, err error) {
	if workspace != "" {
		if j, err = service.Open(workspace, journal.Options{Create: own && create}, notify); !errors.Is(err, journal.ErrNoStore) || own {
			return j, false, err
		}
	}
	folder := policy.StateFolder()
	if folder == "" {
		return nil, true, errors.New("there is no home folder to keep records in; set HOME")
	}
	if err = nil; create {
		err = os.MkdirAll(folder, 0o700)
	} else if statError(folder) != nil {
		err = journal.ErrNoStore
	}
	if err == nil {
		j, err = service.Open(folder, journal.Options{Create: create}, notify)
	}
	return j, true, err
}

// withTrail opens the journal that has this folder's rulings.
func (in *invocation) withTrail(use func(journal.Journal) error) error {
	in.workspace = findAnyWorkspace(in.dir)
	j, _, err := openRecords(in.workspace, isMarked(in.workspace), false)
	if err != nil {
		return err
	}
	return useSettled(j, use)
}

// withRecords does nothing if there are none yet, or they cannot be opened. Then no hook has been heard from.
func (in *invocation) withRecords(use func(journal.Journal)) {
	if j, _, err := openRecords(in.workspace, isMarked(in.workspace), false); err == nil {
		defer j.Close()
		use(j)
	}
}
