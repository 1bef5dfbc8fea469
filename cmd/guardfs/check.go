package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/intercept"
	"guardfs/internal/enforce"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

func checkVerb() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "say whether a shell command can be undone, without running it", ArgsUsage: "-- 'COMMAND'",
		Description: "The command may also come on standard input. It exits 0 to allow, 2 to block and 3 to ask.\n\n" +
			"Example: guardfs check -- 'git reset --hard'",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "batch", Usage: `read {"command", "cwd"} lines, and print a verdict for each`},
			&cli.BoolFlag{Name: "enforce", Usage: "for a command that is about to run: where there is no mount, keep what it would destroy"},
			taskFlag(), jsonFlag(),
		},
		Action: placed(-1, check),
	}
}

// enforcer judges calls that are made from where this verb was.
func (in *invocation) enforcer() enforce.Enforcer {
	e := enforce.Enforcer{Dir: in.dir, Workspace: in.workspace, Beneath: in.beneath, Notify: notify}
	if in.IsSet("task") {
		e.Task = new(in.String("task"))
	}
	return e
}

func check(in *invocation) error {
	in.workspace = workspace.FindAny(in.dir)
	if in.Bool("batch") {
		if err := usage.AtMost(in.Context, 0); err != nil {
			return err
		}
		if in.Bool("enforce") {
			return in.misuse("--enforce is for one command that is about to run, not for --batch")
		}
		return in.checkBatch(bufio.NewReader(text.Decoder(os.Stdin)))
	}
	command, err := in.commandToCheck()
	if err != nil {
		return err
	}
	verdict, err := in.enforcer().Check(in.ctx, command, in.Bool("enforce"))
	if err != nil {
		return err
	}
	err = in.report().Answer(verdict, "%s%s", describeVerdict(verdict.Verdict), in.describeRecord(verdict))
	if code := map[policy.Decision]int{policy.Block: exitBlocked, policy.Ask: exitConflict}[verdict.Decision]; code != 0 {
		return exit{code, err}
	}
	return err
}

func (in *invocation) describeRecord(r enforce.Ruling) string {
	switch {
	case r.Step != 0:
		return fmt.Sprintf("\n  kept     as step %d; once the command has run, `%s` takes it back", r.Step, in.place().Again("undo %d", r.Step))
	case r.ID != 0 && r.Decision.Stops():
		return fmt.Sprintf("\n  to pass it once: %s", in.place().Again("allow %d", r.ID))
	}
	return ""
}

func (in *invocation) commandToCheck() (string, error) {
	switch {
	case in.NArg() == 1 && in.Args().First() != "-":
		return in.Args().First(), nil
	case in.NArg() > 1:
		// The caller's shell has split it already.
		return strings.Join(render.Each(in.Args().Slice(), shellWord), " "), nil
	case render.IsTerminal(os.Stdin) && in.NArg() == 0:
		return "", in.misuse("name a command, in single quotes, or pass it on standard input")
	}
	command, err := io.ReadAll(io.LimitReader(text.Decoder(os.Stdin), intercept.MaxCommand+1))
	return string(command), err
}

// shellWord quotes an argument only to keep it one word. An operator or a variable that reached
// guardfs was meant to be judged as one.
func shellWord(arg string) string {
	if arg == "" || strings.ContainsAny(arg, " \t\n'\"") {
		return text.Quote(arg)
	}
	return arg
}

func describeVerdict(v intercept.Verdict) string {
	lines := fmt.Sprintf("%s %s: %s", v.Decision, v.Code, text.Printable(v.Reason))
	for _, field := range [][2]string{{"command", v.Part}, {"in", v.Script}, {"target", v.Target}, {"instead", v.Instead}, {"rule", v.Rule}} {
		if field[1] != "" {
			lines += fmt.Sprintf("\n  %-8s %s", field[0], text.Printable(field[1]))
		}
	}
	return lines
}

func allowVerb() *cli.Command {
	return &cli.Command{
		Name: "allow", Usage: "let one refused command pass, once, within 10 minutes", ArgsUsage: "ID",
		Description: "The refusal gives the ID. This is for the person, in a terminal of their own.\n\nExample: guardfs allow 12",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, allow),
	}
}

type grantJSON struct {
	ID      uint64    `json:"id"`
	Command string    `json:"command"`
	Cwd     string    `json:"cwd"`
	Until   time.Time `json:"until"`
}

func allow(in *invocation) error {
	in.workspace = workspace.FindAny(in.dir)
	if err := in.personOnly(); err != nil {
		return err
	}
	id, err := strconv.ParseUint(in.Args().First(), 10, 63)
	if err != nil {
		return in.misuse("give the number that the refusal named")
	}
	refusal, err := in.enforcer().Allow(id)
	if errors.Is(err, service.ErrGuarded) {
		return exit{exitBlocked, errors.New("allow is for the person, and an agent cannot grant it to itself; run it in a terminal of your own")}
	} else if err != nil {
		return err
	}
	grant := grantJSON{id, refusal.Call.Command, refusal.Dir, time.Now().Add(rulings.GrantLife)}
	return in.report().Answer(grant, "this may now run once, within %.0f minutes, in %s:\n  %s\nit was refused because %s",
		rulings.GrantLife.Minutes(), text.Quote(grant.Cwd), text.Printable(grant.Command), text.Printable(refusal.Reason))
}

// checkBatch answers every line, so that the output lines up with the input whatever is wrong with one.
func (in *invocation) checkBatch(input *bufio.Reader) error {
	batch, malformed := in.enforcer().Batch(), 0
	for number := 1; ; number++ {
		line, err := readLine(input)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case len(line) == 0 && malformed > 0:
			return fmt.Errorf("%s could not be read, and got BLOCK_BAD_INPUT; each must be JSON such as {\"command\": \"ls\"}", text.Count(malformed, "line"))
		case len(line) == 0:
			return nil
		case len(bytes.TrimSpace(line)) == 0:
			continue
		}
		command, dir, verdict := in.parseBatchLine(number, line)
		if verdict.Decision != "" {
			malformed++
		} else if verdict, err = batch.Check(dir, command); err != nil {
			return err
		}
		if err := in.out.JSON(verdict); err != nil {
			return err
		}
		// A caller may wait for each answer before it sends the next line.
		if input.Buffered() == 0 {
			if err := in.out.Flush(); err != nil {
				return err
			}
		}
	}
}

// maxLine has room for the largest command with every byte escaped.
const maxLine = 7 * intercept.MaxCommand

// readLine returns a line, or of one that is too long, just over maxLine bytes.
func readLine(input *bufio.Reader) (line []byte, err error) {
	for {
		piece, err := input.ReadSlice('\n')
		if len(line) <= maxLine {
			line = append(line, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (in *invocation) parseBatchLine(number int, line []byte) (command, dir string, refusal intercept.Verdict) {
	if len(line) > maxLine {
		return string(line), in.dir, refusal // the checker refuses it for its size
	}
	var request struct {
		Command *string `json:"command"`
		Cwd     string  `json:"cwd"`
	}
	if err := json.Unmarshal(line, &request); err != nil || request.Command == nil {
		return "", "", intercept.Verdict{
			Decision: policy.Block, Code: policy.BlockBadInput, Reason: fmt.Sprintf("line %d is not a JSON object with a command", number),
			Instead: `Write each line like {"command": "ls", "cwd": "/path"}, in UTF-8.`,
		}
	}
	if request.Cwd == "" {
		return *request.Command, in.dir, refusal
	}
	return *request.Command, workspace.RealPath(in.absolute(request.Cwd)), refusal
}
