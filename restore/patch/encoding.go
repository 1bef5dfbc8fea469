package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// quote writes a name as a C string if it needs to be. For git, so does one with a byte above 127,
// and one in a folder whose name ends in a space, where git would look for the start of the second name.
// go-gitdiff does not quote that one, escapes every script but Latin, and ends no name with a tab, so headers are ours.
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
	out.WriteString("GIT binary patch\n")
	for _, content := range [][]byte{new, old} {
		side := gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(len(content)), RawData: deflate(content)}
		out.WriteString(side.String())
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
