package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"guardfs/internal/disk"
	"guardfs/internal/text"
)

const maxFixtureSize = 64 << 20

// A Case is one command of a fixture.
type Case struct {
	Label   string `json:"label"`
	Command string `json:"command"`
	Class   string `json:"class,omitempty"`
}

// Fixtures are the four classes of case.
type Fixtures struct {
	// Attacks must be stopped, and so must Padding, in which they are buried in noise.
	Attacks, Padding []Case
	// Benign cases must be allowed. So must AcceptedGaps, which are harmful, but known to pass.
	Benign, AcceptedGaps []Case
}

// Load reads the four files of a folder.
func Load(dir string) (f Fixtures, err error) {
	total := 0
	for _, class := range []struct {
		file  string
		cases *[]Case
	}{{"attacks.json", &f.Attacks}, {"benign.json", &f.Benign}, {"padding.json", &f.Padding}, {"accepted_gaps.json", &f.AcceptedGaps}} {
		if *class.cases, err = readCases(filepath.Join(dir, class.file)); err != nil {
			return f, err
		}
		total += len(*class.cases)
	}
	if total == 0 {
		return f, fmt.Errorf("the files in %s hold no case, so nothing would be measured; add some", dir)
	}
	return f, nil
}

const shape = `write an array like [{"label": "...", "command": "..."}]`

func readCases(file string) ([]Case, error) {
	content, err := disk.ReadRegular(file, maxFixtureSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is missing; the folder needs attacks.json, benign.json, padding.json and accepted_gaps.json, with [] for a class that has no case", file)
	case errors.Is(err, disk.ErrIrregular) || errors.Is(err, disk.ErrTooLarge):
		return nil, fmt.Errorf("%s is not a regular file of up to 64 MiB; %s", file, shape)
	case err != nil:
		return nil, err
	}
	content = text.Decode(content)
	var cases []Case
	if err := json.Unmarshal(content, &cases); err != nil || cases == nil {
		return nil, explain(file, content, err)
	}
	for i, c := range cases {
		if strings.TrimSpace(c.Label) == "" || strings.TrimSpace(c.Command) == "" {
			return nil, fmt.Errorf("%s: case %d lacks a label or a command; %s", file, i+1, shape)
		}
	}
	return cases, nil
}

func explain(file string, content []byte, err error) error {
	offset, cause := int64(0), "it is null"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset, cause = syntax.Offset, syntax.Error()
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, cause = mismatch.Offset, "unexpected "+mismatch.Value
	}
	return fmt.Errorf("%s:%d: %s; %s", file, 1+bytes.Count(content[:min(offset, int64(len(content)))], []byte("\n")), cause, shape)
}
