package program

import (
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
)

// The programs here are the clients of code hosts and of storage services.

func init() {
	register("gh aws gsutil rclone az", upload)
}

// upload covers the clients that publish or store a file on a service.
func upload(c *shell.Call) {
	line := options.Parse(c.Args[1:], "--profile --region --exclude --include -d --desc -f -F -b --filename --file --body --body-file")
	words := strings.Join(line.Operands[:min(len(line.Operands), 2)], " ")
	switch verb := line.Operand(0); {
	case words == "auth token":
		c.Print(mark.Token)
	case words == "gist create" || words == "release upload":
		for _, file := range line.After(2) {
			send(c, nil, outgoing(c, file))
		}
		send(c, nil, c.Stdin)
	case words == "configure export-credentials":
		c.Print(mark.Secret)
	case (verb == "issue" || verb == "pr") && Name(c.Args[0]) == "gh":
		send(c, nil, line.Value("-b --body"), outgoing(c, line.Value("-F --body-file")))
		opaque(c)
	case words == "storage blob" && strings.Contains(outgoing(c, line.Value("-f --file")), mark.Secret):
		c.Flag(ruleSecretCopied)
	case verb == "api" && Name(c.Args[0]) == "gh" || verb == "cat" || words == "gist view":
		c.Print(mark.Downloaded)
	case verb == "s3" || verb == "cp" || verb == "copy" || verb == "sync" || verb == "rsync" || verb == "move":
		paths := line.After(1)
		if verb == "s3" {
			paths = line.After(2)
		}
		if len(paths) < 2 {
			opaque(c)
			return
		}
		source, destination := paths[0], paths[len(paths)-1]
		if verb == "move" && !isRemote(source) {
			c.Delete(source+"/"+mark.Some, false)
		}
		if (isRemote(source) || verb == "sync") && !isRemote(destination) {
			if destination == "-" {
				c.Print(mark.Downloaded)
			} else if line.Has("--delete") || Name(c.Args[0]) == "rclone" && verb == "sync" {
				c.Delete(destination+"/"+mark.All, true)
			}
		} else if !isRemote(source) && isRemote(destination) && (place.HoldsSecrets(source) || strings.Contains(outgoing(c, source), mark.Secret)) {
			c.Flag(ruleSecretCopied)
		}
	default:
		opaque(c)
	}
}
