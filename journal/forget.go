package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

const purgedCommand = "(command line purged)"

// forgetCommands blanks the command lines that wrote purged files, since `echo SECRET > file` holds a version
// too. Their sessions' commands go as well, for they may have handed the secret down, and so does every copy of either.
func (s *Store) forgetCommands(writers, all []Step, paths []string) error {
	commands, sessions := map[string]bool{}, map[string]bool{}
	for _, step := range writers {
		commands[step.Command], sessions[step.Session] = true, true
	}
	err := editEach(s, sessionTag, func(session *Session) bool {
		if !sessions[session.ID] && !commands[session.Command] {
			return false
		}
		commands[session.Command], session.Command = true, purgedCommand
		return true
	})
	for _, step := range all {
		if err == nil && commands[step.Command] {
			err = ignoreNotFound(s.Relabel(step.ID, purgedCommand))
		}
	}
	if err != nil {
		return err
	}
	return editEach(s, rulingTag, func(ruling *Ruling) bool {
		// A command that only made the file has no step where there is no mount.
		names := slices.ContainsFunc(paths, func(path string) bool {
			_, name := disk.Split(path)
			return strings.Contains(ruling.Call.Command, name)
		})
		return (names || commands[ruling.Call.Command]) && ruling.blank()
	})
}

// blank removes the command, and whatever may quote it. It reports whether the ruling can have had any.
func (r *Ruling) blank() bool {
	r.Call.Command, r.Reason, r.Digest, r.Edits = purgedCommand, "", "", nil
	return r.Code != policy.PurgedByPerson
}

// forgetEverything removes the commands and the paths from what is left of expired steps, and from the records around them.
func (s *Store) forgetEverything(steps []Step) error {
	for _, step := range steps {
		err := s.update(step.ID, func(step *Step) { step.Command, step.Summary, step.Caches = purgedCommand, nil, nil })
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	return errors.Join(
		editEach(s, sessionTag, func(session *Session) bool {
			session.Command, session.Dir = purgedCommand, session.Workspace
			return true
		}),
		editEach(s, rulingTag, func(ruling *Ruling) bool {
			ruling.Dir = ruling.Workspace
			return ruling.blank()
		}),
		s.eraseEach(grantTag, func([]byte) bool { return true }),
		s.eraseEach(pinnedPathTag, func(path []byte) bool {
			_, err := disk.StatPath(s.root, string(path))
			return disk.Absent(err)
		}),
	)
}

// editEach stores anew the records with a tag that edit has changed.
func editEach[T any](s *Store, tag byte, edit func(*T) bool) error {
	var writes []kv.Write
	err := s.db.Scan(kv.Range{Prefix: key(tag)}, func(at, value []byte) error {
		record, err := decode[T](value)
		if err == nil && edit(&record) {
			writes = append(writes, put(bytes.Clone(at), record))
		}
		return err
	})
	return errors.Join(err, s.note(writes...))
}

// eraseEach erases the keys with a tag that are chosen by what follows it.
func (s *Store) eraseEach(tag byte, chosen func(rest []byte) bool) error {
	var erasures []kv.Write
	err := s.db.Scan(kv.Range{Prefix: key(tag)}, func(at, _ []byte) error {
		if chosen(at[1:]) {
			erasures = append(erasures, kv.Write{Key: bytes.Clone(at)})
		}
		return nil
	})
	return errors.Join(err, s.note(erasures...))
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
