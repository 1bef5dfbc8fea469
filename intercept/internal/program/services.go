package program

import (
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
)

// The programs here are the clients of code hosts and of storage services.

func init() { register("gh aws gsutil rclone az", serviceClient) }

// serviceClient goes by the subcommand rather than the program, since the clients share their verbs.
func serviceClient(c *shell.Call) {
	line := options.Parse(c.Args[1:], "--profile --region --exclude --include -d --desc -f -F -b --filename --file --body --body-file")
	subcommand, isGitHub := strings.Join(line.Operands[:min(len(line.Operands), 2)], " "), Name(c.Args[0]) == "gh"
	switch verb := line.Operand(0); {
	case subcommand == "auth token":
		c.Print(mark.Token)
	case subcommand == "configure export-credentials":
		c.Print(mark.Secret)
	case isGitHub && verb == "api" || verb == "cat" || subcommand == "gist view":
		c.Print(mark.Downloaded)
	case subcommand == "gist create" || subcommand == "release upload":
		for _, file := range line.After(2) {
			send(c, nil, outgoing(c, file))
		}
		send(c, nil, c.Stdin)
	case isGitHub && (verb == "issue" || verb == "pr"):
		send(c, nil, line.Value("-b --body"), outgoing(c, line.Value("-F --body-file")))
		opaque(c)
	case subcommand == "storage blob" && strings.Contains(outgoing(c, line.Value("-f --file")), mark.Secret):
		c.Flag(ruleSecretCopied)
	case verb == "s3":
		copyWithBucket(c, line, line.After(2))
	case options.Listed("cp copy sync rsync move", verb):
		copyWithBucket(c, line, line.After(1))
	default:
		opaque(c)
	}
}

// copyWithBucket covers a copy from the first of paths to the last, of which either may be in a bucket.
func copyWithBucket(c *shell.Call, line options.Line, paths []string) {
	if len(paths) < 2 {
		opaque(c)
		return
	}
	verb, source, destination := line.Operand(0), paths[0], paths[len(paths)-1]
	if verb == "move" && !isRemote(source) {
		c.Delete(source+"/"+mark.Some, false)
	}
	switch {
	case isRemote(destination):
		if !isRemote(source) && (place.HoldsSecrets(source) || strings.Contains(outgoing(c, source), mark.Secret)) {
			c.Flag(ruleSecretCopied)
		}
	case !isRemote(source) && verb != "sync":
	case destination == "-":
		c.Print(mark.Downloaded)
	case line.Has("--delete") || Name(c.Args[0]) == "rclone" && verb == "sync":
		c.Delete(destination+"/"+mark.All, true)
	}
}
