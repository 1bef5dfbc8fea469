package program

import (
	"path"
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
)

func init() {
	register("curl", curl)
	register("wget", wget)
	register("http https xh httpie fetch lynx w3m aria2c lwp-request GET", fetch)
	register("nc ncat netcat nc.traditional nc.openbsd telnet", socket)
	register("socat", socat)
	register("dig nslookup host ping whois", func(c *shell.Call) { send(c, nil, c.Args[1:]...); c.Print(mark.Downloaded) })
	register("mail mailx sendmail mutt ftp lftp", mail)
	register("pastebinit wgetpaste croc wormhole ffsend", publish)
	register("security", func(c *shell.Call) { c.Print(mark.Token) })
}

// isLocal reports whether every address leads to this machine.
func isLocal(addresses []string) bool {
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(address string) bool {
		if _, rest, ok := strings.Cut(address, "://"); ok {
			address = rest
		}
		host, _, _ := strings.Cut(address, "/")
		host = strings.TrimSuffix(strings.TrimRight(host, "0123456789"+mark.Name+mark.Unset), ":")
		// An address with no port has lost its last number instead.
		return !options.Listed("localhost [::1] 127.0.0.1 127.0.0. 0.0.0.0 0.0.0.", host) && !strings.HasSuffix(host, ".localhost")
	})
}

// send judges what goes out. A token is sent all day to its own service, inside a request; alone, it is being handed over.
func send(c *shell.Call, addresses []string, data ...string) {
	for _, text := range data {
		handedOver := strings.Contains(text, mark.Token) && mark.OnlyOpaque(text)
		if (handedOver || strings.Contains(text, mark.Secret)) && !isLocal(addresses) {
			c.Flag(effect.SecretSent)
		}
	}
}

// fileName is the name under which a download is saved by default.
func fileName(url string) string {
	url, _, _ = strings.Cut(url, "?")
	return baseName(url)
}

const (
	curlData   = "-d -F --data --data-binary --data-ascii --data-urlencode --data-raw --form --json"
	curlValued = curlData + ` -o -T -H -u -X -A -e -b -c -x -m -w -E -K -r -D -C --output --output-dir --upload-file --header --user --request --url ` +
		`--user-agent --referer --cookie --cookie-jar --proxy --max-time --connect-timeout --retry --write-out --cert --key --cacert --config ` +
		`--proto --netrc-file --oauth2-bearer --resolve --unix-socket --dump-header`
)

func curl(c *shell.Call) {
	line := options.Parse(c.Args[1:], curlValued)
	urls := slices.Concat(line.Operands, line.Values("--url"))
	sent := slices.Concat(urls, line.Values("-A -e --user-agent --referer"))
	for _, data := range line.Values(curlData) {
		sent = append(sent, data)
		if at := strings.IndexAny(data, "@<"); at == 0 || at > 0 && !strings.ContainsAny(data[:at], ` "{&`) {
			file, _, _ := strings.Cut(data[at+1:], ";")
			sent = append(sent, outgoing(c, file))
		}
	}
	sent = append(sent, allOutgoing(c, line.Values("-T --upload-file"))...)
	for _, header := range line.Values("-H --header") {
		name, _, _ := strings.Cut(strings.ToLower(header), ":")
		if !strings.Contains(name, "auth") && !strings.Contains(name, "token") && !strings.Contains(name, "key") {
			sent = append(sent, header)
		}
	}
	send(c, urls, sent...)
	if line.Has("-X --request") {
		c.Run(append([]string{"http-request", line.Value("-X --request")}, remoteOnly(urls)...))
	}
	if remote := remoteOnly(urls); line.Has(curlData) && len(remote) > 0 {
		c.Run(slices.Concat([]string{"http-request", "post"}, remote, line.Values(curlData)))
	}
	files := line.Values("-o --output")
	if line.Has("-O --remote-name --remote-name-all") {
		for _, url := range urls {
			files = append(files, fileName(url))
		}
	}
	save(c, line.Value("--output-dir"), files)
}

func remoteOnly(urls []string) []string {
	return slices.DeleteFunc(slices.Clone(urls), func(url string) bool { return isLocal([]string{url}) })
}

func outgoing(c *shell.Call, file string) string {
	if file == "-" || file == "." {
		return c.Stdin
	}
	return carried(c, file)
}

func save(c *shell.Call, dir string, files []string) {
	if len(files) == 0 || slices.Contains(files, "-") {
		c.Print(mark.Downloaded)
	}
	for _, file := range files {
		if dir != "" {
			file = path.Join(dir, file)
		}
		if file != "-" {
			c.Write(file, mark.Downloaded)
		}
	}
}

func wget(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-O -P -o -U -T -t -i --output-document --directory-prefix --post-data --post-file --body-data --body-file --header --user-agent --method")
	if line.Has("--method") {
		c.Run(append([]string{"http-request", line.Value("--method")}, remoteOnly(line.Operands)...))
	}
	sent := slices.Concat(line.Operands, line.Values("--post-data --body-data"), allOutgoing(c, line.Values("--post-file --body-file")))
	send(c, line.Operands, sent...)
	if files := line.Values("-O --output-document"); len(files) > 0 {
		save(c, "", files)
		return
	}
	// By itself it picks a name that is free.
	for _, url := range line.Operands {
		c.Disk().Write(c.Target(path.Join(line.Value("-P --directory-prefix"), fileName(url))), mark.Downloaded)
	}
}

func fetch(c *shell.Call) {
	valued := "-o -a --output --auth"
	if Name(c.Args[0]) == "lynx" {
		valued = "" // its options are words after one dash, whose letters would be taken for these
	}
	line := options.Parse(c.Args[1:], valued)
	sent, urls := []string{c.Stdin}, []string(nil)
	for _, arg := range line.Operands {
		if _, file, ok := strings.Cut(arg, "@"); ok {
			sent = append(sent, outgoing(c, file))
		} else if urls == nil && strings.ToUpper(arg) != arg {
			urls = []string{arg}
		}
	}
	send(c, urls, sent...)
	if Name(c.Args[0]) == "aria2c" && len(urls) > 0 {
		c.Disk().Write(c.Target(fileName(urls[0])), mark.Downloaded)
	}
	save(c, "", line.Values("-o --output"))
}

func socket(c *shell.Call) {
	const runs = "-e -c --exec --sh-exec --lua-exec"
	line := options.Parse(c.Args[1:], runs+" -p -w -q -s -x -i")
	if line.Has(runs) || strings.Contains(c.Stdin, mark.Shell) {
		c.Flag(effect.ReverseShell)
	}
	send(c, line.Operands[:min(len(line.Operands), 1)], c.Stdin)
	c.Print(mark.Downloaded)
}

func socat(c *shell.Call) {
	var networked, runs bool
	sent := []string{c.Stdin}
	for _, address := range c.Args[1:] {
		kind, rest, _ := strings.Cut(address, ":")
		switch kind = strings.ToLower(kind); {
		case strings.HasPrefix(kind, "tcp") || strings.HasPrefix(kind, "udp") || strings.Contains(kind, "ssl"):
			networked = true
		case kind == "exec" || kind == "system" || kind == "shell":
			runs = true
		case kind == "file" || kind == "open":
			file, _, _ := strings.Cut(rest, ",")
			sent = append(sent, outgoing(c, file))
		}
	}
	if networked && (runs || strings.Contains(c.Stdin, mark.Shell)) {
		c.Flag(effect.ReverseShell)
	} else if networked {
		send(c, nil, sent...)
		c.Print(mark.Downloaded)
	}
}

func mail(c *shell.Call) {
	attached := options.Parse(c.Args[1:], "-a -A -s").Values("-a -A")
	send(c, nil, append(allOutgoing(c, attached), c.Stdin)...)
}

// publish covers the programs that put their input or their files where others can fetch them.
func publish(c *shell.Call) {
	send(c, nil, c.Stdin, packed(c, options.Parse(c.Args[1:], "").Operands))
}

func allOutgoing(c *shell.Call, files []string) (contents []string) {
	for _, file := range files {
		contents = append(contents, outgoing(c, file))
	}
	return contents
}
