package intercept

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/judge"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/preserve"
	"guardfs/internal/agents"
	"guardfs/policy"
)

// A Request is what a tool is asked to do: run a shell command, or edit files.
type Request struct {
	// Dir is where it starts. It is absolute.
	Dir     string
	Command string
	Edits   []Edit
}

// An Edit is a change that a tool makes to one file by itself.
type Edit struct {
	Path    string // as the tool was given it
	Deletes bool
	// Text is what the edit puts in the file, as far as that is known.
	Text string
}

// An Assessment is a verdict, with what it takes to act on it.
type Assessment struct {
	Verdict
	// Edited are the files of the workspace that a request's edits change, from its root.
	Edited []string

	checker *Checker
	request Request
	effects []effect.Effect
	weight  judge.Weight
}

// Assess is [Checker.Check] for a caller that goes on to enforce the verdict.
func (c *Checker) Assess(request Request) *Assessment {
	a := &Assessment{checker: c, request: request}
	collect := func(e effect.Effect) {
		if e.Site == effect.Local {
			a.effects = append(a.effects, e)
		}
	}
	worst := c.weigh(request.Command, func(j *judge.Judge) {
		report := func(e effect.Effect) {
			collect(e)
			j.Weigh(e)
		}
		c.follow(request.Command, request.Dir, j.Disk, report)
		for _, edit := range request.Edits {
			e := edit.effect(j.Disk, request.Dir, c.facts.Home)
			if relative, inside := strings.CutPrefix(e.Path, c.facts.Workspace+"/"); inside && c.facts.Workspace != "" {
				a.Edited = append(a.Edited, relative)
			} else if c.isAgentNote(e.Path, j.Disk) {
				continue
			}
			report(e)
		}
		c.containEdits(request, j.Disk, j.Weigh)
	})
	a.Verdict, a.weight = c.verdict(worst), worst.Weight
	return a
}

func (edit Edit) effect(disk *place.Disk, dir, home string) effect.Effect {
	file := edit.Path
	if rest, ok := strings.CutPrefix(file, "~/"); ok && home != "" {
		file = path.Join(home, rest)
	}
	if edit.Deletes {
		file = disk.Resolve(dir, file, false)
		return effect.Effect{Kind: effect.Delete, Path: file, Recursive: disk.IsDir(file)}
	}
	text := edit.Text
	if text == "" {
		text = mark.Unknown
	}
	return effect.Effect{Kind: effect.Overwrite, Path: disk.Resolve(dir, file, true), Text: text}
}

// isAgentNote reports whether a file is among the plans and memories that agents keep for the user.
func (c *Checker) isAgentNote(file string, disk *place.Disk) bool {
	return slices.ContainsFunc(agents.NoteFolders(c.getenv), func(folder string) bool { return place.LiesIn(file, disk.Resolve("/", folder, true)) })
}

// Targets returns what must be kept first where no mount will keep it. It may ask git.
func (a *Assessment) Targets() ([]policy.Target, error) {
	if facts := &a.checker.facts; facts.Workspace != "" && !facts.Mounted && (a.weight != judge.Harmless || len(a.Edited) > 0) {
		return preserve.Targets(a.effects, facts.Workspace, facts.ZoneOf)
	}
	return nil, nil
}

// Moves returns the moves that no mount will record, and that need nothing kept.
func (a *Assessment) Moves() []policy.Move {
	if facts := &a.checker.facts; facts.Workspace != "" && !facts.Mounted {
		return preserve.Moves(a.effects, facts.Workspace, facts.ZoneOf, a.weight != judge.Harmless)
	}
	return nil
}

// MayLinger reports whether part of a command may go on after the shell has returned.
func MayLinger(command string) bool {
	return regexp.MustCompile(`(^|[^&>|<])&($|[^&>])|\b(nohup|setsid|coproc|tmux|screen|systemd-run|daemonize)\b`).MatchString(command)
}

// OnlyRemoves reports whether a command is plainly one rm, with nothing beside it that could write a file.
func OnlyRemoves(command string) bool {
	return regexp.MustCompile(`^rm [^;&|<>(\n\x60]*$`).MatchString(strings.TrimSpace(command))
}
