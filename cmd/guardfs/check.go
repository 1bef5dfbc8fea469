package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"guardfs/fusefs"
	"guardfs/intercept"
	"guardfs/journal"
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

func check(in *invocation) error {
	in.workspace = findAnyWorkspace(in.dir)
	if in.Bool("batch") {
		if err := atMost(in.Context, 0); err != nil {
			return err
		}
		if in.Bool("enforce") {
			return usageError(in.Context, errors.New("--enforce is for one command that is about to run, not for --batch"), true)
		}
		return in.checkBatch(bufio.NewReader(os.Stdin))
	}
	command, err := in.commandToCheck()
	if err != nil {
		return err
	}
	if in.Bool("enforce") {
		in.returnToTask()
	}
	e := enforcer{
		invocation: in, request: intercept.Request{Dir: in.dir, Command: command}, call: journal.Call{Agent: journal.ByCheck},
		settles: isMarked(in.workspace), onlyAsks: !in.Bool("enforce"),
	}
	verdict, err := e.enforce()
	if err != nil {
		return err
	}
	if in.wantsJSON() {
		err = in.printJSON(verdict)
	} else {
		_, err = fmt.Fprint(in.out, describeVerdict(verdict.Verdict), in.describeRecord(verdict))
	}
	if code := map[policy.Decision]int{policy.Block: exitBlocked, policy.Ask: exitConflict}[verdict.Decision]; code != 0 {
		return exit{code, err}
	}
	return err
}

func (in *invocation) describeRecord(r ruling) string {
	switch {
	case r.Step != 0:
		return fmt.Sprintf("  kept     as step %d; once the command has run, `%s` takes it back\n", r.Step, in.again("undo %d", r.Step))
	case r.ID != 0 && r.Decision.Stops():
		return fmt.Sprintf("  to pass it once: %s\n", in.again("allow %d", r.ID))
	}
	return ""
}

func (in *invocation) commandToCheck() (string, error) {
	switch {
	case in.NArg() == 1 && in.Args().First() != "-":
		return in.Args().First(), nil
	case in.NArg() > 1:
		// The caller's shell has split it already.
		return strings.Join(convert(in.Args().Slice(), shellWord), " "), nil
	case term.IsTerminal(int(os.Stdin.Fd())) && in.NArg() == 0:
		return "", usageError(in.Context, errors.New("name a command, in single quotes, or pass it on standard input"), true)
	}
	command, err := io.ReadAll(io.LimitReader(os.Stdin, intercept.MaxCommand+int64(len("\uFEFF"))+1))
	if bytes.HasPrefix(command, []byte("\xff\xfe")) || bytes.HasPrefix(command, []byte("\xfe\xff")) {
		return "", errors.New("the command is UTF-16; pass it as UTF-8")
	}
	return string(command), err
}

// shellWord quotes an argument only to keep it one word. An operator or a variable that reached
// guardfs was meant to be judged as one.
func shellWord(arg string) string {
	if arg == "" || strings.ContainsAny(arg, " \t\n'\"") {
		return quote(arg)
	}
	return arg
}

func describeVerdict(v intercept.Verdict) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s: %s\n", v.Decision, v.Code, printable(v.Reason))
	for _, field := range [][2]string{{"command", v.Part}, {"in", v.Script}, {"target", v.Target}, {"instead", v.Instead}, {"rule", v.Rule}} {
		if field[1] != "" {
			fmt.Fprintf(&text, "  %-8s %s\n", field[0], printable(field[1]))
		}
	}
	return text.String()
}

// checkBatch answers every line, so that the output lines up with the input whatever is wrong with one.
func (in *invocation) checkBatch(input *bufio.Reader) error {
	checkers, workspaces := map[string]*intercept.Checker{}, map[string]string{}
	malformed, run := 0, once()
	for number := 1; ; number++ {
		line, err := readLine(input)
		if len(line) == 0 && errors.Is(err, io.EOF) && malformed > 0 {
			return fmt.Errorf("%s could not be read, and got BLOCK_BAD_INPUT; each must be JSON such as {\"command\": \"ls\"}", count(malformed, "line"))
		} else if len(line) == 0 && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if line = bytes.TrimPrefix(line, []byte("\uFEFF")); len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		command, dir, verdict := in.parseBatchLine(number, line)
		if verdict.Decision != "" {
			malformed++
		} else {
			if _, known := workspaces[dir]; !known {
				workspaces[dir] = in.workspaceFor(dir)
			}
			workspace := workspaces[dir]
			if checkers[workspace] == nil {
				if checkers[workspace], err = in.checker(workspace); err != nil {
					return err
				}
			}
			assessment := checkers[workspace].Assess(intercept.Request{Dir: dir, Command: command})
			if verdict = assessment.Verdict; verdict.Decision != policy.Block {
				verdict, _ = passGates(verdict, assessment.Gates(), cmp.Or(workspace, dir), run)
			}
		}
		if err := in.printJSON(verdict); err != nil {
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

// workspaceFor is the workspace that dir plainly belongs to, or else the invocation's.
func (in *invocation) workspaceFor(dir string) string {
	if _, inside := in.inWorkspace(dir); inside && in.workspace != "" && fusefs.MountAbove(dir) == "" && isMarked(in.workspace) {
		return in.workspace
	}
	if own := findAnyWorkspace(dir); isMarked(own) {
		return own
	}
	return in.workspace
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
	return *request.Command, realPath(in.absolute(request.Cwd)), refusal
}
