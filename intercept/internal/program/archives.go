package program

import (
	"cmp"
	"slices"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
)

func init() {
	// These pack files and unpack them.
	register("tar gtar bsdtar", tar)
	register("zip", zip)
	register("unzip", unzip)
	register("7z 7za 7zz", func(c *shell.Call) {
		if slices.Contains(c.Args, "-sdel") {
			deleteEach(c, options.Parse(c.Args[1:], "").After(2), true)
		}
	})

	// These encode or decode, which can hide a command or carry a secret.
	register("rev zcat gunzip bzcat xzcat zstdcat uudecode", whenCaptured(decode))
	register("base64 base32 basenc od hexdump gzip bzip2 xz zstd age xxd gpg openssl", encodeOrDecode)
}

func tar(c *shell.Call) {
	args := slices.Clone(c.Args[1:])
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		// In the old style, f may stand anywhere among the letters.
		if letters := strings.Replace(args[0], "f", "", 1); letters != args[0] {
			args[0] = letters + "f"
		}
		args[0] = "-" + args[0]
	}
	line := options.Parse(args, "-f -C -T -X -I --file --directory --exclude --to-command --use-compress-program --files-from")
	archive, inside := cmp.Or(line.Value("-f --file"), "-"), c.In(cmp.Or(line.Value("-C --directory"), "."))
	if !line.Has("-c --create") {
		content := mark.From(c.Read(archive))
		c.Print(content)
		for _, command := range line.Values("--to-command") {
			c.Reading(content).Script(command)
		}
		if line.Has("-x --extract --get") && !line.Has("-O -k --to-stdout --keep-old-files --skip-old-files --to-command") {
			extract(inside)
		}
		return
	}
	content := packed(inside, line.Operands)
	if archive == "-" {
		c.Print(content)
	} else {
		c.Write(archive, content)
	}
	if line.Has("--remove-files") {
		deleteEach(inside, line.Operands, true)
	}
}

// extract counts unpacking as an overwrite only over the system or the home folder, since elsewhere it usually makes a new folder.
func extract(c *shell.Call) {
	if c.Dir == "/" || c.Dir == c.Variable("HOME") || place.LiesIn(c.Dir, "/etc") {
		c.Edit(mark.Some)
	}
}

// packed returns what an archive of these files holds. One of the whole home folder holds secrets.
func packed(c *shell.Call, files []string) string {
	content := mark.Unknown
	for _, file := range files {
		if content = mark.From(content, carried(c, file)); c.Target(file) == c.Variable("HOME") {
			content = mark.From(content, mark.Secret)
		}
	}
	return content
}

func zip(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-x -i -P")
	if content := packed(c, line.After(1)); line.Operand(0) == "-" {
		c.Print(content)
	} else {
		c.Append(line.Operand(0), content)
	}
	if line.Has("-m --move") {
		deleteEach(c, line.After(1), true)
	}
}

func unzip(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-d -P")
	if c.Print(mark.From(c.Read(line.Operand(0)))); line.Has("-o") && line.Has("-d") {
		extract(c.In(line.Value("-d")))
	}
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
