package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// StartCall opens a step for a call.
func (s *Store) StartCall(call rulings.Call) (StepID, error) {
	id, err := s.StartStep(KindCommand, call.Session, call.Command)
	if err != nil {
		return 0, err
	}
	return id, s.update(id, func(step *Step) {
		step.Agent, step.Conversation, step.Ruling = call.Agent, call.Conversation, call.Ruling
	})
}

// A SessionRequest says which conversation an agent's hook has been called for.
type SessionRequest struct {
	Agent, Conversation string
	// Policy is the one to freeze, if the conversation is new or is starting again. Otherwise it may be nil.
	Policy *policy.Policy
}

type conversation struct {
	FirstStep StepID    `cbor:"1,keyasint"`
	Session   string    `cbor:"2,keyasint,omitempty"` // none under `guardfs run`, which has its own
	Seen      disk.Time `cbor:"3,keyasint"`
	Latest    string    `cbor:"4,keyasint,omitempty"` // the session that it was last in, of either kind
}

// OpenAgentSession implements [Sessions].
func (s *Store) OpenAgentSession(request SessionRequest) (Session, error) {
	return s.OpenAgentSessionWithin(request, nil)
}

// OpenAgentSessionWithin is OpenAgentSession for an agent that may be under a `guardfs run`, whose session it then shares.
func (s *Store) OpenAgentSessionWithin(request SessionRequest, run *Session) (session Session, err error) {
	s.conversing.Lock()
	defer s.conversing.Unlock()
	known, err := schema.Get[conversation](s.db, conversationKey(request.Conversation))
	if errors.Is(err, ErrNotFound) {
		s.mu.Lock()
		known.FirstStep = s.nextStep
		s.mu.Unlock()
	} else if err != nil {
		return session, err
	}
	if run != nil {
		session = *run
	} else if session, err = s.sessionUnder(request, known.Session); err != nil {
		return session, err
	} else {
		known.Session = session.ID
	}
	known.Seen, known.Latest = disk.TimeOf(time.Now()), session.ID
	return session, s.note(schema.Put(conversationKey(request.Conversation), known), schema.Put(hookTimeKey(request.Agent), known.Seen))
}

// sessionUnder returns a conversation's session. A change of policy makes a new one, since a frozen one never changes.
func (s *Store) sessionUnder(request SessionRequest, id string) (Session, error) {
	session, err := schema.Get[Session](s.db, sessionKey(id))
	if request.Policy == nil || err != nil && !errors.Is(err, ErrNotFound) {
		return session, err
	}
	if frozen, _ := json.Marshal(request.Policy); bytes.Equal(frozen, session.Policy) {
		return session, nil
	}
	return s.StartSession(request.Agent, request.Policy)
}

// note writes records that belong to no step.
func (s *Store) note(writes ...kv.Write) error {
	if len(writes) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the store is closing")
	}
	s.syncSoon()
	return s.write(writes...)
}

// LastHookTimes implements [Sessions].
func (s *Store) LastHookTimes() (map[string]disk.Time, error) {
	times := hookTimes{}
	return times, s.db.Scan(kv.Range{Prefix: schema.Key(schema.HookTimeTag)}, times.add)
}

// hookTimes holds when each agent's hook was last called.
type hookTimes map[string]disk.Time

func (f hookTimes) add(key, value []byte) (err error) {
	f[string(key[1:])], err = schema.Decode[disk.Time](value)
	return err
}

// ForgetHookTime implements [Sessions].
func (s *Store) ForgetHookTime(agent string) error {
	return s.note(kv.Write{Key: hookTimeKey(agent)})
}

// forgetCalls removes the rulings and the conversations that are past an age. No gc takes them
// sooner than it does the steps' tombstones, so that the trail outlasts what it tells of.
func (s *Store) forgetCalls(age time.Duration) error {
	age = max(age, tombstoneLife)
	var erasures []kv.Write
	return errors.Join(s.ExpireRulings(age), s.db.Scan(kv.Range{Prefix: schema.Key(schema.ConversationTag)}, func(key, value []byte) error {
		known, err := schema.Decode[conversation](value)
		if err == nil && time.Since(known.Seen.Time()) > age {
			erasures = append(erasures, kv.Write{Key: bytes.Clone(key)})
		}
		return err
	}), s.write(erasures...))
}
