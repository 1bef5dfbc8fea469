package journal

import (
	"encoding/json"
	"strconv"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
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
	number, err := schema.NextNumber(s.db, schema.SessionTag)
	if err != nil {
		return Session{}, err
	}
	session := Session{
		ID: "s" + strconv.FormatUint(number, 10), Command: schema.Command(command),
		Start: disk.TimeOf(time.Now()), FirstStep: s.nextStep, Policy: frozen,
	}
	s.syncSoon()
	return session, s.write(schema.Put(schema.Key(schema.SessionTag, number), session))
}

// Session implements [Reader].
func (s *Store) Session(id string) (Session, error) {
	if known, err := schema.Get[conversation](s.db, conversationKey(id)); err == nil && id != "" && id != "last" && !schema.Has(s.db, sessionKey(id)) {
		own, _ := schema.Get[Session](s.db, sessionKey(known.Latest))
		return Session{ID: id, FirstStep: known.FirstStep, Policy: own.Policy}, nil
	}
	if id != "last" {
		return schema.Get[Session](s.db, sessionKey(id))
	}
	var last Session
	err := schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.SessionTag), Reverse: true}, func(session Session) error {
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
	return s.note(schema.Put(sessionKey(session.ID), session))
}
