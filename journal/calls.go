package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// The callers that are no agent's hook.
const (
	ByShell = "shell"
	ByCheck = "check"
)

// A Call is a tool call of an agent, or a line of a shell, as its hook reports it.
type Call struct {
	// Agent is the hook's name, and Conversation the agent's own id for its session.
	Agent        string `cbor:"1,keyasint,omitempty"`
	Conversation string `cbor:"2,keyasint,omitempty"`
	ID           string `cbor:"3,keyasint,omitempty"`
	// Command is the command as typed, or an edit tool's name and paths.
	Command string `cbor:"4,keyasint,omitempty"`
	Session string `cbor:"5,keyasint,omitempty"`
	// Ruling is the one that let the call through, once it is on record.
	Ruling uint64 `cbor:"6,keyasint,omitempty"`
	// Subagent is the one that makes it, whose turn may outlast the conversation's.
	Subagent string `cbor:"7,keyasint,omitempty"`
	// Instant marks an edit that is reported as soon as it is made. So if it is not, it was not made.
	Instant bool `cbor:"8,keyasint,omitempty"`
}

// Key ties the hook after a call to the one before it. Some agents give their calls no id.
func (c Call) Key() string { return c.Conversation + "\x00" + cmp.Or(c.ID, digest(c.Command)) }

// StartCall opens a step for a call.
func (s *Store) StartCall(call Call) (StepID, error) {
	id, err := s.StartStep(KindCommand, call.Session, call.Command)
	if err != nil {
		return 0, err
	}
	return id, s.update(id, func(step *Step) {
		step.Agent, step.Conversation, step.Ruling = call.Agent, call.Conversation, call.Ruling
	})
}

// A Greeting says that an agent's hook has fired.
type Greeting struct {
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

// Greet implements [Journal].
func (s *Store) Greet(greeting Greeting) (Session, error) { return s.GreetWithin(greeting, nil) }

// GreetWithin is Greet for an agent that may be under a `guardfs run`, whose session it then shares.
func (s *Store) GreetWithin(greeting Greeting, run *Session) (session Session, err error) {
	s.greeting.Lock()
	defer s.greeting.Unlock()
	known, err := get[conversation](s.db, conversationKey(greeting.Conversation))
	if errors.Is(err, ErrNotFound) {
		s.mu.Lock()
		known.FirstStep = s.nextStep
		s.mu.Unlock()
	} else if err != nil {
		return session, err
	}
	if run != nil {
		session = *run
	} else if session, err = s.sessionUnder(greeting, known.Session); err != nil {
		return session, err
	} else {
		known.Session = session.ID
	}
	known.Seen, known.Latest = disk.TimeOf(time.Now()), session.ID
	return session, s.note(put(conversationKey(greeting.Conversation), known), put(firedKey(greeting.Agent), known.Seen))
}

// sessionUnder returns a conversation's session. A change of policy makes a new one, since a frozen one never changes.
func (s *Store) sessionUnder(greeting Greeting, id string) (Session, error) {
	session, err := get[Session](s.db, sessionKey(id))
	if greeting.Policy == nil || err != nil && !errors.Is(err, ErrNotFound) {
		return session, err
	}
	if frozen, _ := json.Marshal(greeting.Policy); bytes.Equal(frozen, session.Policy) {
		return session, nil
	}
	return s.StartSession(greeting.Agent, greeting.Policy)
}

// note writes records that belong to no step.
func (s *Store) note(writes ...kv.Write) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the store is closing")
	}
	s.syncSoon()
	return s.write(writes...)
}

// Fired implements [Journal].
func (s *Store) Fired() (map[string]disk.Time, error) {
	fired := firings{}
	return fired, s.db.Scan(kv.Range{Prefix: key(firedTag)}, fired.add)
}

// firings holds when each agent's hook last fired.
type firings map[string]disk.Time

func (f firings) add(key, value []byte) (err error) {
	f[string(key[1:])], err = decode[disk.Time](value)
	return err
}

// ForgetFired implements [Journal].
func (s *Store) ForgetFired(agent string) error {
	return s.note(kv.Write{Key: firedKey(agent)})
}
