package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
)

// The programs here encode or decode, which can hide a command or carry a secret.

func init() {
	register("rev zcat gunzip bzcat xzcat zstdcat uudecode", whenCaptured(decode))
	register("base64 base32 basenc od hexdump gzip bzip2 xz zstd age xxd gpg openssl", encodeOrDecode)
}

func decode(c *shell.Call) {
	c.Print(mark.From(mark.Decoded, input(c, options.Parse(c.Args[1:], "").Operands)))
}

// encodeOrDecode turns the input and the files into other text, which carries their taints.
func encodeOrDecode(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-in -out -o -w -k -pass -connect --output")
	sources := []string{c.Stdin}
	for _, file := range slices.Concat(line.Operands, line.Values("-in")) {
		sources = append(sources, carried(c, file))
	}
	name, operation := Name(c.Args[0]), line.Operand(0)
	if line.Abbreviates("-d -D --decode --decrypt --decompress") || name == "xxd" && line.Has("-r") {
		sources = append(sources, mark.Decoded)
	}
	switch {
	case name == "gpg" && line.Abbreviates("--export-secret-keys") && strings.Contains(lines(c.Args), "secret"):
		sources = append(sources, mark.Secret)
	case name == "openssl" && operation == "s_client":
		socket(c.With([]string{"nc", line.Value("-connect")}))
		return
	case name == "openssl" && operation != "enc" && operation != "base64" && !strings.HasPrefix(operation, "aes"):
		sources = nil // a digest, a signature or a certificate gives no key away
	}
	if file := line.Value("-o -out --output"); file != "" {
		c.Write(file, mark.From(sources...))
	} else {
		c.Print(mark.From(sources...))
	}
}
