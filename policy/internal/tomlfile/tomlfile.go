// Package tomlfile reads a TOML file as a list of settings that know their lines, and words errors
// about them. No message carries text from the file that a terminal would act on.
package tomlfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"guardfs/internal/disk"
	"guardfs/internal/text"
)

const maxSize = 1 << 20

// File is a file of valid TOML.
type File struct {
	Content  []byte // as on disk
	Text     string // in UTF-8
	Settings []Setting
}

// Setting is one key with its value. A table is a setting too, and precedes those inside it.
type Setting struct {
	Key   []string // with the tables that hold it
	Value Value
}

// Value is a value of any type.
type Value struct {
	Kind  Kind
	Text  string  // a string's content, or a number as written
	Items []Value // an array's elements
	Line  int
}

// Kind is the type of a value, worded to fit in a message.
type Kind string

// The types of TOML.
const (
	String     Kind = "a string"
	Integer    Kind = "a whole number"
	Float      Kind = "a decimal number"
	Bool       Kind = "a boolean"
	Time       Kind = "a date or time"
	Array      Kind = "an array"
	Table      Kind = "a table"
	TableArray Kind = "an array of tables"
)

// Read parses the file at path. If there is none, it returns nil and no error.
func Read(path string) (*File, error) {
	content, err := disk.ReadRegular(path, maxSize)
	if err != nil {
		return nil, readError(path, err)
	}
	decoded := text.Decode(content)
	// The parser below gives positions but checks only syntax; the decoder also finds repeated keys.
	if err := toml.Unmarshal(decoded, new(map[string]any)); err != nil {
		return nil, syntaxError(path, err)
	}
	return &File{Content: content, Text: string(decoded), Settings: settingsOf(decoded)}, nil
}

func readError(path string, err error) error {
	switch {
	case disk.Absent(err):
		if _, err := os.Lstat(path); err == nil {
			return Errorf(path, 0, "the file is a broken symlink; fix or remove it")
		}
		return nil
	case errors.Is(err, disk.ErrIrregular):
		return Errorf(path, 0, "not a regular file; replace it with a TOML file, or remove it")
	case errors.Is(err, disk.ErrTooLarge):
		return Errorf(path, 0, "the file is larger than 1 MiB; shorten or remove it")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Errorf(path, 0, "%w; make the file readable, or remove it", err)
}

func syntaxError(path string, err error) error {
	line := 0
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = decodeErr.Position()
	}
	cause := text.Printable(text.Shorten(strings.TrimPrefix(err.Error(), "toml: "), 200))
	return Errorf(path, line, "%s; correct the TOML syntax", cause)
}

// Errorf returns an error of the form "path:line: cause". Line 0 stands for the whole file.
func Errorf(path string, line int, format string, args ...any) error {
	place := text.Printable(path)
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	return fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

// Quote makes text from a file fit for a message: short, and with nothing that a terminal acts on.
func Quote(value string) string { return strconv.Quote(text.Shorten(value, 80)) }
