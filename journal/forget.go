package journal

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/rulings"
)

// forgetCommands blanks the command lines that wrote purged files, since `echo SECRET > file` holds a version
// too. Their sessions' commands go as well, for they may have handed the secret down, and so does every copy of either.
func (s *Store) forgetCommands(writers, all []Step, paths []string) error {
	commands, sessions := map[string]bool{}, map[string]bool{}
	for _, step := range writers {
		commands[step.Command], sessions[step.Session] = true, true
	}
	err := s.editSessions(func(session *Session) bool {
		if !sessions[session.ID] && !commands[session.Command] {
			return false
		}
		commands[session.Command], session.Command = true, schema.PurgedCommand
		return true
	})
	for _, step := range all {
		if err == nil && commands[step.Command] {
			err = ignoreNotFound(s.Relabel(step.ID, schema.PurgedCommand))
		}
	}
	if err != nil {
		return err
	}
	return s.BlankRulings(func(ruling *rulings.Ruling) bool {
		// A command that only made the file has no step where there is no mount.
		names := slices.ContainsFunc(paths, func(path string) bool {
			_, name := disk.Split(path)
			return strings.Contains(ruling.Call.Command, name)
		})
		return names || commands[ruling.Call.Command]
	})
}

// forgetEverything removes the commands and the paths from what is left of expired steps, and from the records around them.
func (s *Store) forgetEverything(steps []Step) error {
	for _, step := range steps {
		err := s.update(step.ID, func(step *Step) { step.Command, step.Summary, step.Caches = schema.PurgedCommand, nil, nil })
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	return errors.Join(
		s.editSessions(func(session *Session) bool {
			session.Command, session.Dir = schema.PurgedCommand, session.Workspace
			return true
		}),
		s.BlankRulings(func(ruling *rulings.Ruling) bool {
			ruling.Dir = ruling.Workspace
			return true
		}),
		s.eraseEach(schema.GrantTag, func([]byte) bool { return true }),
		s.eraseEach(schema.PinnedPathTag, func(path []byte) bool {
			_, err := disk.StatPath(s.root, string(path))
			return disk.Absent(err)
		}),
	)
}

// scrub leaves no trace of the old records, nor of what the daemon has said about files.
func (s *Store) scrub() error {
	s.meter.begin("scrubbing the journal", 0)
	if err := errors.Join(s.refusal, s.Sync()); err != nil {
		return err
	}
	if log, err := unix.Openat(s.dir, logFile, unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		unix.Close(log)
	}
	if err := s.db.Scrub(); err != nil {
		return fmt.Errorf("the versions are destroyed, but the journal could not be written anew without its old records: %w; remove the cause, and purge again", err)
	}
	return nil
}

func (s *Store) editSessions(edit func(*Session) bool) error {
	writes, err := schema.Edits(s.db, schema.SessionTag, edit)
	return errors.Join(err, s.note(writes...))
}

func (s *Store) eraseEach(tag byte, chosen func(rest []byte) bool) error {
	erasures, err := schema.Erasures(s.db, tag, chosen)
	return errors.Join(err, s.note(erasures...))
}
