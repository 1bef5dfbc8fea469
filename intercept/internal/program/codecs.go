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
	register("base64 base32 basenc xxd od hexdump gzip bzip2 xz zstd gpg openssl age", encodeOrDecode)
}

func decode(c *shell.Call) {
	c.Print(mark.From(mark.Decoded, input(c, options.Parse(c.Args[1:], "").Operands)))
}

func encodeOrDecode(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-in -out -o -w -k -pass -connect --output")
	sources := []string{c.Stdin}
	for _, file := range slices.Concat(line.Operands, line.Values("-in")) {
		sources = append(sources, carried(c, file))
	}
	name := Name(c.Args[0])
	if line.Abbreviates("-d -D --decode --decrypt --decompress") || name == "xxd" && line.Has("-r") {
		sources = append(sources, mark.Decoded)
	}
	if line.Abbreviates("--export-secret-keys") && name == "gpg" && slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "secret") }) {
		sources = append(sources, mark.Secret)
	}
	switch operation := line.Operand(0); {
	case name != "openssl" || operation == "enc" || operation == "base64" || strings.HasPrefix(operation, "aes"):
	case operation == "s_client":
		socket(c.With([]string{"nc", line.Value("-connect")}))
		return
	default:
		sources = nil // a digest, a signature or a certificate gives no key away
	}
	if file := line.Value("-o -out --output"); file != "" {
		c.Write(file, mark.From(sources...))
	} else {
		c.Print(mark.From(sources...))
	}
}
