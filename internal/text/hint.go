package text

import "fmt"

// A HintedError says what is wrong, and apart from that, what to do about it.
type HintedError struct {
	Err  error
	Hint string
}

// Hint adds a remedy to an error.
func Hint(err error, format string, args ...any) error {
	return &HintedError{err, fmt.Sprintf(format, args...)}
}

func (e *HintedError) Error() string { return e.Err.Error() + "; " + e.Hint }

func (e *HintedError) Unwrap() error { return e.Err }
