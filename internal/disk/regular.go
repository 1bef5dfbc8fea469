package disk

import (
	"errors"
	"io"
	"os"
	"syscall"
)

var (
	// ErrIrregular is returned for a folder, FIFO, socket or device.
	ErrIrregular = errors.New("not a regular file")
	// ErrTooLarge is returned for a file over the limit.
	ErrTooLarge = errors.New("too large")
)

// ReadRegular reads a file that someone else chose, without hanging on a FIFO or a device and
// without filling memory. It goes by an ordinary path, and follows symlinks.
func ReadRegular(name string, limit int64) ([]byte, error) {
	// Merely opening a device can have an effect, so look first.
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, ErrIrregular
	}
	// O_NONBLOCK covers a FIFO that took the file's place since.
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() {
		return nil, ErrIrregular
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(content)) > limit {
		return nil, ErrTooLarge
	}
	return content, nil
}
