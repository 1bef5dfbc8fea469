package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Redacted stands in a stored command line for a token or a password. It is a plain word, so the line still parses.
const Redacted = "REDACTED"

// A secretForm finds secrets, as the last group of its expression that matches. It is compiled only for a
// line that has one of its hints, since a hook has no time for them all.
type secretForm struct {
	hints      []string
	expression func() *regexp.Regexp
}

func form(hints, expression string) secretForm {
	// A quote with a space or an operator after it closes a string, and the text that follows is no value.
	const value = `(?:\$?'([^'\s;&|<>)][^']*)'|\\?"([^"\\\s;&|<>)](?:[^"\\]|\\[^"])*)|((?:[^\s'"&;|<>()\\]|\\[^"\s])+))`
	const blank = `(?:[ \t]|\\\n)` // a line may be continued
	return secretForm{strings.Split(hints, ","), sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(strings.NewReplacer("VALUE", value, "␣", blank).Replace(expression))
	})}
}

const (
	secretHints = "token,secret,pass,pwd,key,credential,auth,_pat"
	secretName  = `(?:(?:TOKEN|SECRET|PASSW(?:OR)?D|API_?KEY)(?:_[A-Z0-9]+)*|\bKEY|_PAT|(?i:(?:token|secret|passw(?:or)?d|passphrase|credentials?|` +
		`(?:api|secret|access|private)[_-]?key|[_-](?:pass|pwd|key|auth)|\b(?:pass|auth))(?:[_-](?:base|id|value|\d+))?))`
	sameCommand = `(?:[^\n;|&]|\\\n){0,400}?`
)

var secretForms = sync.OnceValue(func() []secretForm {
	return []secretForm{
		form("private key", `-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?s:.*?))(?:-----END|\z)`),
		form("authorization", `(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:(?:bearer|basic|token|digest|apikey|bot)\s+)?([^\s'"\\]+)`),
		form("bearer", `(?i)\bbearer\s+([\w.~+/=-]{8,})`),
		form("cookie", `(?i)cookie:\s*([^'"\n]+)`),
		form("://", `://(?:[^\s/:@'"]*:([^\s/'"]+)|([\w-]{20,}))@`),
		form(secretHints, secretName+`(?:\\?["']␣*[:=]␣*|␣*:␣+|␣+=␣+|=)VALUE`),
		form(secretHints, `\$\{\w*`+secretName+`:?[-=]([^}]+)`),
		form(secretHints, `(?i)(?:x-[\w-]*(?:key|token)|private-token|api-key):VALUE`),
		form(secretHints, `\s--?[\w-]*`+secretName+`␣+VALUE`),
		form(secretHints, `\b(?:set|setx|put|export)\s+(?:-\w+\s+)*\S*`+secretName+`␣+VALUE`),
		form("sig,key", `(?i)[?&](?:sig|signature|x-amz-signature|key)=([^\s'"&]+)`),
		form("curl,wget,http,xh", `\b(?:curl|wget|https?|xh)\b`+sameCommand+`\s(?:-[a-zA-Z]*u|-U|-a|--user|--proxy-user)(?:=|␣*)['"]?[^\s:'"/]*:([^\s'"/][^\s'"]*)`),
		form("mysql,mariadb,7z", `\b(?:mysql\w*|mariadb[\w-]*|7za?)\b`+sameCommand+`\s-pVALUE`),
		form("sshpass,login,mongo,twine", `\b(?:sshpass|login|mongo\w*|twine)\b`+sameCommand+`\s-p␣*VALUE`),
		form("login", `\b(?:cargo|vault) login␣+([^\s;&|-][^\s;&|]*)`),
		form("<<<", `(?:-stdin|--with-token|sudo -S|chpasswd)`+sameCommand+`<<<␣*VALUE`),
		form("-cli", `\b(?:redis|valkey)-cli\b`+sameCommand+`\s-a\s+VALUE`),
		form("sqlcmd,zip", `\b(?:sqlcmd|zip|unzip)\b`+sameCommand+`\s-P\s*VALUE`),
		form("pass:", `\bpass:VALUE`),
		form("secret set", `\bsecret set\b`+sameCommand+`\s(?:-b|--body)[ =]VALUE`),
		form("password,identified", `(?i)\b(?:password|identified by)\s+'([^']+)'`),
		form("stdin,with-token,sudo -s,chpasswd", `\b(?:echo|printf)\s+(?:-n\s+|'?%s'?\s+)?VALUE['"]?\s*\|[^|\n]*(?:-stdin|--with-token|sudo -S|chpasswd)`),
		form("gh,glpat,sk-,sk_,rk_,xox,akia,asia,aiza,ya29,npm_,hf_,pypi-,eyj,dop_,sg.,hvs.,hooks.slack", `\b((?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abeprs]-|AIza|ya29\.|npm_|hf_|pypi-|dop_v1_|hvs\.)`+
			`[\w-]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}|(?:eyJ[\w-]{8,}|SG)\.[\w-]{8,}\.[\w-]{8,})|hooks\.slack\.com/services/([\w/]+)`),
	}
})

// Redact replaces the tokens and passwords in a command line, as far as their form or their name gives them away.
func Redact(command string) string {
	lower := strings.ToLower(command)
	for _, f := range secretForms() {
		if slices.ContainsFunc(f.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			command = f.redact(command)
		}
	}
	return command
}

func (f secretForm) redact(command string) string {
	var redacted strings.Builder
	done := 0
	for _, groups := range f.expression().FindAllStringSubmatchIndex(command, -1) {
		last := len(groups) - 2
		for last > 0 && groups[last] < 0 {
			last -= 2
		}
		start, end := groups[last], groups[last+1]
		// A variable, a substitution or the next option gives nothing away.
		if secret := command[start:end]; secret != "" && (command[start-min(start, 1)] == '\'' || !strings.ContainsAny(secret[:1], "$`") && !strings.HasPrefix(secret, "--")) {
			redacted.WriteString(command[done:start] + Redacted)
			done = end
		}
	}
	return redacted.String() + command[done:]
}
