// Package agent speaks the hook protocols of coding agents: it reads their payloads, and words their answers, as their rows in
// package agents say. No answer lets an agent skip its own permissions, and a payload that cannot be read can still be denied.
package agent

import (
	"encoding/json"
	"strings"

	"guardfs/internal/agents"
)

// skillCommand is Claude's event before a command in the text of a skill. It cannot ask, and no event follows.
const skillCommand = "PreSkillShellCommand"

// A Reply is all that a hook's process says.
type Reply struct {
	Stdout, Stderr string
	Exit           int
}

// say fills in one of the answers of a protocol.
func say(answer, event, decision, text string) string {
	quote := func(value string) string {
		quoted, _ := json.Marshal(value) // a string cannot fail
		return string(quoted)
	}
	return strings.NewReplacer("$event", quote(event), "$decision", quote(decision), "$text", quote(text)).Replace(answer) + "\n"
}

// Neutral leaves the call to the agent's own permissions. To answer "allow" would skip them.
func (p *Payload) Neutral() Reply {
	if neutral := p.host.Protocol.Neutral; neutral != "" && p.Event == agents.Pre {
		return Reply{Stdout: neutral + "\n"}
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
	event := "PreToolUse"
	if p.eventName == skillCommand {
		event = skillCommand
	}
	return say(p.host.Protocol.Decision, event, decision, reason)
}

// Tell adds text to what the model sees. At the end of a turn, that would make the agent go on.
func (p *Payload) Tell(text string) Reply {
	if text = strings.TrimSpace(text); text == "" || p.Event == agents.End {
		return Reply{}
	}
	return Reply{Stdout: say(p.host.Protocol.Context, p.eventName, "", text)}
}
