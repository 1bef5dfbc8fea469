package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"guardfs/intercept"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// checkBatch answers every line, so that the output lines up with the input whatever is wrong with one.
func (in *invocation) checkBatch(input *bufio.Reader) error {
	batch, malformed := in.enforcer().Batch(), 0
	for number := 1; ; number++ {
		line, err := readLine(input)
		if len(line) == 0 && errors.Is(err, io.EOF) && malformed > 0 {
			return fmt.Errorf("%s could not be read, and got BLOCK_BAD_INPUT; each must be JSON such as {\"command\": \"ls\"}", text.Count(malformed, "line"))
		} else if len(line) == 0 && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(bytes.TrimSpace(line)) == 0 {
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
