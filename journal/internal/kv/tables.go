package kv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// checkTables reads the end of each table before badger does. On a damaged
// one badger panics in a goroutine of its own, where nothing can catch it.
func checkTables(options badger.Options) error {
	file, err := os.Open(filepath.Join(options.Dir, badger.ManifestFilename))
	if err != nil {
		return nil // a new database, or one whose loss its missing records will show
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, options.ExternalMagicVersion, options)
	if err != nil {
		return err
	}
	for id := range manifest.Tables {
		if err := checkTable(table.NewFilename(id, options.Dir)); err != nil {
			return fmt.Errorf("table %d: %w", id, err)
		}
	}
	return nil
}

// A table ends with its index and that index's checksum, each followed by its length.
func checkTable(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	end := info.Size()
	var checksum, index []byte
	for _, part := range []*[]byte{&checksum, &index} {
		var length [4]byte
		if _, err := file.ReadAt(length[:], end-4); err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(length[:]))
		if end -= 4 + size; end < 0 || size == 0 {
			return errors.New("its end is not that of a table")
		}
		*part = make([]byte, size)
		if _, err := file.ReadAt(*part, end); err != nil {
			return err
		}
	}
	var expected pb.Checksum
	if err := proto.Unmarshal(checksum, &expected); err != nil {
		return err
	}
	return y.VerifyChecksum(index, &expected)
}
