package journal

import (
	"encoding/json"
	"strconv"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// StartSession records a session and the policy that it runs under.
func (s *Store) StartSession(command string, effective *policy.Policy) (Session, error) {
	frozen, err := json.Marshal(effective)
	if err != nil {
		return Session{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	number, err := nextNumber(s.db, sessionTag)
	if err != nil {
		return Session{}, err
	}
	session := Session{
		ID: "s" + strconv.FormatUint(number, 10), Command: storable(command),
		Start: disk.TimeOf(time.Now()), FirstStep: s.nextStep, Policy: frozen,
	}
	s.syncSoon()
	return session, s.write(put(key(sessionTag, number), session))
}

// Session implements [Journal].
func (s *Store) Session(id string) (Session, error) {
	if known, err := get[conversation](s.db, conversationKey(id)); err == nil && id != "" && id != "last" && !s.has(sessionKey(id)) {
		own, _ := get[Session](s.db, sessionKey(known.Latest))
		return Session{ID: id, FirstStep: known.FirstStep, Policy: own.Policy}, nil
	}
	if id != "last" {
		return get[Session](s.db, sessionKey(id))
	}
	var last Session
	err := scan(s.db, kv.Range{Prefix: key(sessionTag), Reverse: true}, func(session Session) error {
		last = session
		return kv.ErrStop
	})
	if err == nil && last.ID == "" {
		err = ErrNotFound
	}
	return last, err
}

// Place records where a session runs.
func (s *Store) Place(session Session, workspace, dir string) error {
	session.Workspace, session.Dir = workspace, dir
	return s.note(put(sessionKey(session.ID), session))
}
