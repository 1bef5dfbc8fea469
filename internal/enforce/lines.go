package enforce

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// CheckLines answers every line, so that the output lines up with the input whatever is wrong with one.
func (e Enforcer) CheckLines(input *bufio.Reader, answer func(intercept.Verdict) error) error {
	b, malformed := &batch{e, map[string]string{}, map[string]*intercept.Checker{}, map[[2]string]gate.Result{}}, 0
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
		command, dir, verdict := e.parseBatchLine(number, line)
		if verdict.Decision != "" {
			malformed++
		} else if verdict, err = b.check(dir, command); err != nil {
			return err
		}
		if err := answer(verdict); err != nil {
			return err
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

func (e Enforcer) parseBatchLine(number int, line []byte) (command, dir string, refusal intercept.Verdict) {
	if len(line) > maxLine {
		return string(line), e.Dir, refusal // the checker refuses it for its size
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
		return *request.Command, e.Dir, refusal
	}
	return *request.Command, workspace.RealPath(disk.Absolute(e.Dir, request.Cwd)), refusal
}
