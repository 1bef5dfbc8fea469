// Package agent speaks the hook protocols of coding agents: it reads their payloads, and words their answers.
// No answer lets an agent skip its own permissions, and a payload that cannot be read can still be denied.
package agent

import (
	"encoding/json"
	"strings"

	"guardfs/internal/agents"
)

// An Event is the moment at which a hook fires.
type Event int

// The events.
const (
	Other  Event = iota // one that guardfs has no use for
	Before              // a tool is about to run
	After               // it has run, well or not
	Start               // a conversation begins or resumes
	End                 // a turn is over, so that no more will be heard of its calls
)

// skillCommand is Claude's event before a command in the text of a skill. It cannot ask, and no event follows.
const skillCommand = "PreSkillShellCommand"

// A Reply is all that a hook's process says.
type Reply struct {
	Stdout, Stderr string
	Exit           int
}

type object = map[string]any

func say(answer object) string {
	text, _ := json.Marshal(answer) // strings and maps of them cannot fail
	return string(text) + "\n"
}

// Neutral leaves the call to the agent's own permissions. To answer "allow" would skip them.
func (p *Payload) Neutral() Reply {
	if p.dialect == agents.Cursor && p.Event == Before {
		// Cursor takes silence for a failure, and still asks the person after this.
		return Reply{Stdout: say(object{"permission": "allow"})}
	}
	return Reply{}
}

// CanAsk reports whether the agent puts a hook's question to the person.
func (p *Payload) CanAsk() bool {
	return agents.Named(p.Agent).Asks && p.eventName != skillCommand
}

// Ask has the agent ask the person.
func (p *Payload) Ask(reason string) Reply { return Reply{Stdout: p.decide("ask", reason)} }

// Deny stops the call. It does so in all three ways, since each agent misses one of them.
func (p *Payload) Deny(reason string) Reply {
	return Reply{Stdout: p.decide("deny", reason), Stderr: reason + "\n", Exit: 2}
}

func (p *Payload) decide(decision, reason string) string {
	switch p.dialect {
	case agents.Claude, agents.Codex:
		event := "PreToolUse"
		if p.eventName == skillCommand {
			event = skillCommand
		}
		return say(object{"hookSpecificOutput": object{"hookEventName": event, "permissionDecision": decision, "permissionDecisionReason": reason}})
	case agents.Copilot:
		return say(object{"permissionDecision": decision, "permissionDecisionReason": reason})
	case agents.Cursor:
		return say(object{"permission": decision, "user_message": reason, "agent_message": reason})
	}
	return say(object{"decision": decision, "reason": reason})
}

// Tell adds text to what the model sees. At the end of a turn, that would make the agent go on.
func (p *Payload) Tell(text string) Reply {
	if text = strings.TrimSpace(text); text == "" || p.Event == End {
		return Reply{}
	}
	switch p.dialect {
	case agents.Claude, agents.Codex, agents.Gemini:
		return Reply{Stdout: say(object{"hookSpecificOutput": object{"hookEventName": p.eventName, "additionalContext": text}})}
	case agents.Copilot:
		return Reply{Stdout: say(object{"additionalContext": text})}
	case agents.Cursor:
		return Reply{Stdout: say(object{"additional_context": text})}
	}
	return Reply{Stdout: say(object{"context": text})}
}
