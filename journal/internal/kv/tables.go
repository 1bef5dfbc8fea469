package kv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"guardfs/journal/disk"
)

// checkTables reads the end of each table before badger does. On a damaged
// one badger panics in a goroutine of its own, where nothing can catch it.
func checkTables(options badger.Options) error {
	names, _ := fs.Glob(os.DirFS(options.Dir), "*.sst")
	var buffer []byte
	for _, name := range names {
		err := checkTable(filepath.Join(options.Dir, name), &buffer)
		if id, isTable := table.ParseFileID(name); err != nil && isTable && inManifest(options, id) {
			return fmt.Errorf("table %d: %w", id, err)
		}
	}
	return nil
}

// inManifest reports whether badger would open a table. One that a crash cut short, it only deletes.
func inManifest(options badger.Options, id uint64) bool {
	file, err := os.Open(filepath.Join(options.Dir, badger.ManifestFilename))
	if err != nil {
		return false // its missing records will show the loss
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, options.ExternalMagicVersion, options)
	_, listed := manifest.Tables[id]
	return listed || err != nil
}

// A table ends with its index and that index's checksum, each followed by its length.
func checkTable(path string, buffer *[]byte) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	end, err := unix.Seek(fd, 0, io.SeekEnd)
	if err != nil {
		return err
	}
	readPart := func() error {
		var length [4]byte
		if end < 4 {
			return errNoTable
		}
		if err := disk.ReadAt(fd, length[:], end-4); err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(length[:]))
		if end -= 4 + size; end < 0 || size == 0 {
			return errNoTable
		}
		*buffer = slices.Grow((*buffer)[:0], int(size))[:size]
		return disk.ReadAt(fd, *buffer, end)
	}
	var expected pb.Checksum
	if err := readPart(); err != nil {
		return err
	}
	if err := proto.Unmarshal(*buffer, &expected); err != nil {
		return err
	}
	if err := readPart(); err != nil {
		return err
	}
	return y.VerifyChecksum(*buffer, &expected)
}

var errNoTable = errors.New("its end is not that of a table")
