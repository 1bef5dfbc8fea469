package usage

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
)

//go:embed completions
var completionScripts embed.FS

// CompletionScript prints the script for the shell that is named.
func CompletionScript(c *cli.Context) error {
	if err := NamesShell(c); err != nil {
		return err
	}
	script, err := completionScripts.ReadFile("completions/guardfs." + c.Args().First())
	if err == nil {
		_, err = c.App.Writer.Write(script)
	}
	return err
}

// AnswerTab is what the scripts call. It prints the kind of the offer and then its words, each ended by a NUL.
func AnswerTab(c *cli.Context) error {
	var answer []string
	switch shell, args := c.Args().First(), c.Args().Tail(); {
	case shell == "bash" && len(args) == 3:
		line := splitTyped(args[0])
		answer = offerFor(c, line.words).forBash(line, args[1], args[2])
	case shell == "zsh" && len(args) == 1:
		line := splitTyped(args[0])
		answer = offerFor(c, line.words).quotableIf(line.quote != 0).forZsh()
	case shell == "fish" && len(args) > 2: // the word at the cursor as typed, and then all words unquoted
		answer = offerFor(c, args[1:]).quotableIf(strings.ContainsAny(args[0], `'"`)).forFish()
	default:
		return Error(c, errors.New("--answer is for the completion scripts"))
	}
	_, err := io.WriteString(c.App.Writer, strings.Join(answer, "\x00")+"\x00")
	return err
}

// quotableIf leaves out, for a word in quotes, the names that are not printable.
// zsh and fish escape those only outside quotes, and inside garble them or send them to the terminal.
func (o offer) quotableIf(quoted bool) offer {
	o.choices = slices.DeleteFunc(o.choices, func(c tabChoice) bool { return quoted && text.Printable(c.name) != c.name })
	return o
}

// forZsh gives the names without the stem, which the script sets aside, and for words in the form of _describe.
func (o offer) forZsh() []string {
	escape := strings.NewReplacer(`\`, `\\`, `:`, `\:`)
	return append([]string{string(o.kind)}, render.Each(o.choices, func(c tabChoice) string {
		switch {
		case o.kind == offersKept:
			return c.name
		case c.about == "":
			return escape.Replace(c.name)
		}
		return escape.Replace(c.name) + ":" + escape.Replace(c.about)
	})...)
}

// forFish leaves out a name with a tab, which fish would cut short there, and so perhaps name another file.
func (o offer) forFish() []string {
	answer := []string{string(o.kind)}
	for _, c := range o.choices {
		if !strings.Contains(o.stem+c.name, "\t") {
			answer = append(answer, fmt.Sprintf("%s%s\t%s", o.stem, c.name, c.about))
		}
	}
	return answer
}
