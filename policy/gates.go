package policy

import (
	"slices"
	"strings"
	"time"

	"guardfs/policy/internal/tomlfile"
)

// The time that a checker gets. The most leaves room to answer before an agent gives up on its hook.
const (
	defaultGateTimeout = 30
	maxGateTimeout     = 40
)

// A Gate is a checker that must pass before high-impact commands run. Each configuration file may have one.
type Gate struct {
	// Checker is a program and its arguments.
	Checker []string `json:"checker"`
	// Commands are patterns, as in a rule's match. With none, the gate guards the known ways to publish.
	Commands []string `json:"commands"`
	Seconds  int      `json:"timeout_seconds"`
	// Folder holds the file that names it.
	Folder string `json:"folder"`
	// Distrusted means that its file has changed since the person trusted it. The checker is not run, and counts as failed.
	Distrusted bool `json:"distrusted,omitempty"`
}

// Timeout is how long the checker may take.
func (g Gate) Timeout() time.Duration { return time.Duration(g.Seconds) * time.Second }

// A GateRecord is what is stored of a check: counts and flags, never a finding, which may be a secret.
type GateRecord struct {
	Checker    string `cbor:"1,keyasint" json:"checker"`
	Findings   int    `cbor:"2,keyasint,omitempty" json:"findings"`
	Failed     bool   `cbor:"3,keyasint,omitempty" json:"failed"`
	TimedOut   bool   `cbor:"4,keyasint,omitempty" json:"timed_out"`
	Overflowed bool   `cbor:"5,keyasint,omitempty" json:"overflowed"`
	Exit       int    `cbor:"6,keyasint,omitempty" json:"exit"` // -1 if it has none
	Millis     int64  `cbor:"7,keyasint,omitempty" json:"duration_ms"`
}

// gateSetting makes a part of a file's gate. A checker is code, so all of it waits for trust.
func gateSetting(parse func(dir, key string, value tomlfile.Value) (func(*Gate), *problem)) parser {
	return func(dir, key string, value tomlfile.Value) ([]edit, *problem) {
		set, problem := parse(dir, key, value)
		if problem != nil {
			return nil, problem
		}
		if words, _ := stringsOf(key, value); value.Kind == tomlfile.Array {
			value.Text = strings.Join(words, " ")
		}
		return []edit{{key: key, value: value, loosens: func(*Policy) bool { return true }, apply: func(p *Policy) {
			if !slices.ContainsFunc(p.Gates, func(g Gate) bool { return g.Folder == dir }) {
				p.Gates = append(p.Gates, Gate{Commands: []string{}, Seconds: defaultGateTimeout, Folder: dir})
			}
			set(&p.Gates[len(p.Gates)-1])
		}}}, nil
	}
}

func stringsOf(key string, value tomlfile.Value) (words []string, _ *problem) {
	for _, item := range value.Items {
		if item.Kind != tomlfile.String {
			return nil, notAString(key, item)
		}
		words = append(words, item.Text)
	}
	if len(words) == 0 || len(words) > maxEntries || strings.TrimSpace(words[0]) == "" {
		return nil, problemAt(value, "%s must have from 1 to %d entries, and the first cannot be empty; fill it in or remove it", key, maxEntries)
	}
	return words, nil
}

func gateChecker(dir, key string, value tomlfile.Value) (func(*Gate), *problem) {
	argv, problem := stringsOf(key, value)
	if problem == nil && strings.Contains(argv[0], "/") {
		argv[0] = fileFrom(dir, argv[0])
	}
	return func(g *Gate) { g.Checker = argv }, problem
}

func gateCommands(_, key string, value tomlfile.Value) (func(*Gate), *problem) {
	commands, problem := stringsOf(key, value)
	for i, command := range commands {
		if fields := strings.Fields(command); len(fields) == 0 || strings.ContainsAny(command, ";&<>$`") || strings.ContainsAny(fields[0], "/*") || fields[0][0] == '-' {
			return nil, problemAt(value.Items[i], `%s: %s is not a program's name and its first words; write it like "git push"`, key, tomlfile.Quote(command))
		}
	}
	return func(g *Gate) { g.Commands = commands }, problem
}

func gateTimeout(_, key string, value tomlfile.Value) (func(*Gate), *problem) {
	timeout, err := time.ParseDuration(value.Text)
	if err != nil || timeout < time.Second || timeout > maxGateTimeout*time.Second {
		return nil, problemAt(value, `%s: %s is not a time from "1s" to "%ds"; an agent waits no longer for its hook`, key, tomlfile.Quote(value.Text), maxGateTimeout)
	}
	return func(g *Gate) { g.Seconds = int(timeout.Round(time.Second).Seconds()) }, nil
}

// closeGate keeps the gate of a file that has lost its trust from silently letting all through.
func (p *Policy) closeGate(c *config) {
	withheld := Default()
	for _, e := range c.edits {
		if strings.HasPrefix(e.key, "gate.") {
			e.apply(withheld)
		}
	}
	for _, gate := range withheld.Gates {
		if gate.Distrusted = true; gate.Checker != nil {
			p.Gates = append(p.Gates, gate)
		}
	}
}
