package install

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
)

// A file that guardfs writes whole ends in a comment with the digest of the rest. So any release can
// tell a file of its own, which it may replace or remove, from one that the person wrote or edited.

const stampWords = "Written by `guardfs install`, which leaves this file alone once it is edited. Digest: "

func stamp(name, body string) string {
	digest := sha256.Sum256([]byte(body))
	comment := "// %s%x\n"
	switch path.Ext(name) {
	case ".md":
		comment = "<!-- %s%x -->\n"
	case ".yaml":
		comment = "# %s%x\n"
	}
	return body + fmt.Sprintf(comment, stampWords, digest[:8])
}

func stamped(content string) bool { return strings.Contains(content, stampWords) }

// unedited disregards line ends, which git may convert on checkout.
func unedited(name, content string) bool {
	content = strings.TrimRight(strings.ReplaceAll(content, "\r\n", "\n"), "\n")
	body := content[:strings.LastIndexByte(content, '\n')+1]
	return stamp(name, body) == content+"\n"
}
