package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// quote writes a name as a C string if it needs to be. For git, so does one with a byte above 127,
// and one in a folder whose name ends in a space, where git would look for the start of the second name.
func quote(name string, forGit bool) string {
	const special, letters = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	var quoted strings.Builder
	for rest := name; rest != ""; {
		c, size := utf8.DecodeRuneInString(rest)
		if at := strings.IndexRune(special, c); at >= 0 {
			quoted.WriteString(`\` + letters[at:at+1])
		} else if unicode.IsGraphic(c) && (c < utf8.RuneSelf || !forGit && size > 1) {
			quoted.WriteRune(c)
		} else {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&quoted, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if quoted.Len() == len(name) && (!forGit || !strings.Contains(name, " /")) {
		return name
	}
	return `"` + quoted.String() + `"`
}

// objectName returns the file's name as a blob, in full, since git applies no binary patch without.
func objectName(f File) string {
	if !f.exists() {
		return strings.Repeat("0", 2*sha1.Size)
	}
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", len(f.Content))
	hash.Write(f.Content)
	return hex.EncodeToString(hash.Sum(nil))
}

// writeBinary writes each side whole, the new one first.
func writeBinary(out *bytes.Buffer, old, new []byte) {
	const bytesPerLine = 52
	const lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	out.WriteString("GIT binary patch\n")
	for _, content := range [][]byte{new, old} {
		fmt.Fprintf(out, "literal %d\n", len(content))
		for line := range slices.Chunk(deflate(content), bytesPerLine) {
			out.WriteByte(lengths[len(line)-1])
			writeBase85(out, line)
			out.WriteByte('\n')
		}
		out.WriteByte('\n')
	}
}

func deflate(content []byte) []byte {
	var deflated bytes.Buffer
	// The level is valid and a buffer takes all, so none of these can fail.
	w, _ := zlib.NewWriterLevel(&deflated, zlib.BestSpeed)
	_, _ = w.Write(content)
	_ = w.Close()
	return deflated.Bytes()
}

// writeBase85 uses git's digits, which are not those of Ascii85.
func writeBase85(out *bytes.Buffer, data []byte) {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	for group := range slices.Chunk(data, 4) {
		var padded [4]byte
		var encoded [5]byte
		copy(padded[:], group)
		for i, value := len(encoded)-1, binary.BigEndian.Uint32(padded[:]); i >= 0; i, value = i-1, value/85 {
			encoded[i] = digits[value%85]
		}
		out.Write(encoded[:])
	}
}
