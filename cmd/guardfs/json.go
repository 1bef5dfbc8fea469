package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

func (in *invocation) wantsJSON() bool { return in.Bool("json") }

// printJSON writes one line. It also escapes the control and direction
// characters that JSON lets through and a terminal would act on.
func (in *invocation) printJSON(value any) error {
	encoder := json.NewEncoder(terminalSafe{in})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

type terminalSafe struct{ *invocation }

func (w terminalSafe) Write(line []byte) (int, error) {
	for _, c := range string(line) {
		if c == '\n' || unicode.IsGraphic(c) {
			fmt.Fprintf(w.out, "%c", c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(w.out, `\u%04x`, unit)
		}
	}
	return len(line), nil
}

// exactBytes returns the base64 of text that a JSON string cannot hold, and otherwise nothing.
func exactBytes(text string) string {
	if utf8.ValidString(text) {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(text))
}

type pathJSON struct {
	Path       string `json:"path"`
	PathBase64 string `json:"path_base64,omitempty"`
}

func pathToJSON(path string) pathJSON {
	if path == "" {
		path = "."
	}
	return pathJSON{path, exactBytes(path)}
}

type stepJSON struct {
	ID            journal.StepID               `json:"id"`
	Session       string                       `json:"session"`
	Time          time.Time                    `json:"time"`
	Command       string                       `json:"command"`
	CommandBase64 string                       `json:"command_base64,omitempty"`
	State         journal.State                `json:"state"`
	Kind          journal.Kind                 `json:"kind"`
	Agent         string                       `json:"agent,omitempty"`
	AgentSession  string                       `json:"agent_session,omitempty"`
	Reverses      []journal.StepID             `json:"reverses,omitempty"`
	Unfinished    bool                         `json:"unfinished,omitempty"`
	Incomplete    bool                         `json:"incomplete,omitempty"`
	PurgeCode     policy.Code                  `json:"purge_code,omitempty"`
	Effects       map[journal.Effect]tallyJSON `json:"effects,omitempty"`
}

type tallyJSON struct {
	Files   int   `json:"files"`
	Folders int   `json:"folders"`
	Bytes   int64 `json:"bytes"`
}

func stepToJSON(step journal.Step, summary journal.Summary) stepJSON {
	converted := stepJSON{
		ID: step.ID, Session: step.Session, Time: step.Start.Time(),
		Command: step.Command, CommandBase64: exactBytes(step.Command),
		Agent: step.Agent, AgentSession: step.Conversation,
		State: step.State, Kind: step.Kind, Reverses: step.Reverses, Unfinished: step.Unfinished, Incomplete: step.Incomplete,
		Effects: map[journal.Effect]tallyJSON{},
	}
	if step.Expiry != nil {
		converted.PurgeCode = step.Expiry.Code
	}
	for effect, tally := range summary.Tallies {
		converted.Effects[effect] = tallyJSON{tally.Files, tally.Folders, tally.Bytes}
	}
	return converted
}

type itemJSON struct {
	Effect journal.Effect `json:"effect"`
	pathJSON
	To       string      `json:"to,omitempty"`
	ToBase64 string      `json:"to_base64,omitempty"`
	Type     string      `json:"type,omitempty"`
	Size     int64       `json:"size"`
	Code     policy.Code `json:"code,omitempty"`
}

var typeNames = map[uint32]string{
	unix.S_IFREG: "file", unix.S_IFDIR: "folder", unix.S_IFLNK: "symlink", unix.S_IFIFO: "fifo",
	unix.S_IFSOCK: "socket", unix.S_IFCHR: "device", unix.S_IFBLK: "device",
}

func itemToJSON(item restore.Item) itemJSON {
	return itemJSON{item.Effect, pathToJSON(item.Path), item.To, exactBytes(item.To), typeNames[item.Type], item.Size, item.Code}
}
