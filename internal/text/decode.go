package text

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decoder reads UTF-8, or whatever a byte-order mark announces, as UTF-8 without the mark.
// Invalid UTF-8 passes unchanged, since a command or a file name may hold any bytes.
func Decoder(encoded io.Reader) io.Reader {
	return transform.NewReader(encoded, unicode.BOMOverride(transform.Nop))
}

// Decode is [Decoder] for a whole file.
func Decode(encoded []byte) []byte {
	decoded, _ := io.ReadAll(Decoder(bytes.NewReader(encoded))) // broken UTF-16 becomes U+FFFD, and no error
	return decoded
}
