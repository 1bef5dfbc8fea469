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
	register("base64 base32 basenc od hexdump gzip bzip2 xz zstd age", encodeOrDecode)
	register("xxd", xxd)
	register("gpg", gpg)
	register("openssl", openssl)
}

func decode(c *shell.Call) {
	c.Print(mark.From(mark.Decoded, input(c, options.Parse(c.Args[1:], "").Operands)))
}

// A coding is one run of a program that turns its input and its files into other text.
type coding struct {
	*shell.Call
	line options.Line
	// sources are the texts whose taints the result carries.
	sources []string
}

func newCoding(c *shell.Call) coding {
	k := coding{Call: c, line: options.Parse(c.Args[1:], "-in -out -o -w -k -pass -connect --output"), sources: []string{c.Stdin}}
	for _, file := range slices.Concat(k.line.Operands, k.line.Values("-in")) {
		k.sources = append(k.sources, carried(c, file))
	}
	if k.line.Abbreviates("-d -D --decode --decrypt --decompress") {
		k.sources = append(k.sources, mark.Decoded)
	}
	return k
}

func (k coding) emit() {
	if file := k.line.Value("-o -out --output"); file != "" {
		k.Write(file, mark.From(k.sources...))
	} else {
		k.Print(mark.From(k.sources...))
	}
}

func encodeOrDecode(c *shell.Call) { newCoding(c).emit() }

func xxd(c *shell.Call) {
	k := newCoding(c)
	if k.line.Has("-r") {
		k.sources = append(k.sources, mark.Decoded)
	}
	k.emit()
}

func gpg(c *shell.Call) {
	k := newCoding(c)
	if k.line.Abbreviates("--export-secret-keys") && slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "secret") }) {
		k.sources = append(k.sources, mark.Secret)
	}
	k.emit()
}

func openssl(c *shell.Call) {
	k := newCoding(c)
	switch operation := k.line.Operand(0); {
	case operation == "s_client":
		socket(c.With([]string{"nc", k.line.Value("-connect")}))
		return
	case operation != "enc" && operation != "base64" && !strings.HasPrefix(operation, "aes"):
		k.sources = nil // a digest, a signature or a certificate gives no key away
	}
	k.emit()
}
