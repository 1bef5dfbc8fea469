package kv

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4/y"

	"guardfs/internal/disk"
)

// What badger's logs are made of. A write-ahead log and a value log have the same header and entries.
const (
	logHeader = 20

	metaDeleted    = 1 << 0
	metaInValueLog = 1 << 1
	metaCommit     = 1 << 7
)

// logsIn returns the names of the write-ahead logs, oldest first.
func logsIn(dir string) []string {
	names, _ := fs.Glob(os.DirFS(dir), "*.mem")
	return names
}

// parseLogEntry returns the entry that data starts with and its size, or 0 if there is none. It is two bytes of flags,
// the lengths of key and value, an expiry, the key, the value, and a CRC of all that.
func parseLogEntry(data []byte) (e entry, size int) {
	if size = 2; len(data) < size {
		return e, 0
	}
	var numbers [3]int
	for i := range numbers {
		number, width := binary.Uvarint(data[size:])
		if width <= 0 || number > uint64(len(data)) {
			return e, 0
		}
		numbers[i], size = int(number), size+width
	}
	keyEnd := size + numbers[0]
	end := keyEnd + numbers[1]
	if numbers[0] == 0 || numbers[2] != 0 || end+crc32.Size > len(data) || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return e, 0
	}
	return entry{data[size:keyEnd], y.ValueStruct{Meta: data[0], Value: data[keyEnd:end]}}, end + crc32.Size
}

// readLogs returns what badger would replay: each log's transactions, up to the first that is not whole.
// torn means that more lies beyond that, so that it is not where the writing ended.
func readLogs(dir string) (committed []entry, torn bool, err error) {
	for _, name := range logsIn(dir) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, false, err
		}
		data = data[min(logHeader, len(data)):]
		var pending []entry
		for e, size := parseLogEntry(data); size > 0; e, size = parseLogEntry(data) {
			if data = data[size:]; e.value.Meta&metaCommit == 0 {
				pending = append(pending, e)
			} else {
				committed, pending = append(committed, pending...), nil
			}
		}
		for at := 0; at < len(data) && !torn; at++ {
			if data[at] == metaCommit {
				_, size := parseLogEntry(data[at:])
				torn = size > 0
			}
		}
	}
	return committed, torn, nil
}

const noLog = math.MaxUint64

// firstLogged returns the version of the first entry of the oldest log, 0 if that has none, or noLog.
func firstLogged(dir string) uint64 {
	names := logsIn(dir)
	if len(names) == 0 {
		return noLog
	}
	data, _ := os.ReadFile(filepath.Join(dir, names[0]))
	first, _ := parseLogEntry(data[min(logHeader, len(data)):])
	return y.ParseTs(first.key)
}

// readLargeValue follows a pointer into a value log: the file's number, and the entry's size and offset.
func readLargeValue(dir string, pointer []byte) ([]byte, error) {
	number := func(i int) uint32 { return binary.NativeEndian.Uint32(pointer[4*i:]) }
	file, err := os.Open(filepath.Join(dir, fmt.Sprintf("%06d.vlog", number(0))))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, number(1))
	if disk.ReadAt(int(file.Fd()), data, int64(number(2))) == nil {
		if e, size := parseLogEntry(data); size > 0 {
			return e.value.Value, nil
		}
	}
	return nil, errValueLog
}
