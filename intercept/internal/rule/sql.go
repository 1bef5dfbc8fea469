package rule

import (
	"slices"
	"strings"
)

// DestroysData reports whether one of the texts has an SQL statement that drops or rewrites data wholesale.
func DestroysData(texts []string) bool {
	for _, text := range texts {
		for statement := range strings.SplitSeq(strings.ToLower(withoutLiterals(text)), ";") {
			if destroysAtAnyDepth(statement) {
				return true
			}
		}
	}
	return false
}

// destroysAtAnyDepth reads what is in brackets apart from what is around it, since a subquery's WHERE limits only the subquery.
func destroysAtAnyDepth(statement string) bool {
	levels := [][]byte{nil}
	for _, c := range []byte(statement) {
		switch last := len(levels) - 1; {
		case c == '(':
			levels = append(levels, nil)
		case c == ')' && last > 0:
			if words := strings.Fields(spaced.Replace(string(levels[last]))); len(words) > 0 && words[0] == "delete" && destroys(words) {
				return true
			}
			levels = levels[:last]
			levels[last-1] = append(levels[last-1], " _ "...)
		default:
			levels[last] = append(levels[last], c)
		}
	}
	return destroys(strings.Fields(spaced.Replace(string(levels[0]))))
}

var spaced = strings.NewReplacer("(", " ", ")", " ", "=", " = ")

func destroys(words []string) bool {
	// A block or a client's own command may come first on the line.
	for len(words) > 1 && (slices.Contains([]string{"begin", "do", "$$", "go", "then"}, words[0]) || words[0][0] == '\\' || words[0][0] == '.') {
		words = words[1:]
		if at := slices.IndexFunc(words[:min(len(words), 3)], isVerb); at > 0 {
			words = words[at:]
		}
	}
	if len(words) < 2 {
		return false
	}
	switch words[0] {
	case "drop":
		return slices.Contains([]string{"table", "tables", "database", "schema", "keyspace", "owned", "tablespace", "user", "role", "collection", "measurement"}, words[1])
	case "truncate":
		return true
	case "delete":
		return (len(words) == 2 || slices.Contains(words, "from")) && isUnfiltered(words)
	case "update":
		return slices.Contains(words, "set") && isUnfiltered(words)
	case "alter":
		at := slices.Index(words, "drop")
		return at > 0 && at+1 < len(words) && !slices.Contains([]string{"constraint", "index", "key", "foreign", "primary", "default", "not", "check"}, words[at+1])
	}
	return false
}

func isVerb(word string) bool {
	return word == "drop" || word == "truncate" || word == "delete" || word == "update" || word == "alter"
}

func isUnfiltered(words []string) bool {
	at := slices.Index(words, "where")
	if at < 0 {
		return true
	}
	condition := strings.Join(words[at+1:], "")
	return condition == "1" || condition == "true" || condition == "1=1" || condition == "id>0" || condition == "idisnotnull"
}

// withoutLiterals blanks strings and comments, which are data. It is not go-sqllexer, which builds its
// keyword tree at the start of every hook, and takes the body of DO $$ ... $$ for a string.
func withoutLiterals(sql string) string {
	var code strings.Builder
	for {
		at := strings.IndexAny(sql, "'-/")
		if at < 0 {
			return code.String() + sql
		}
		code.WriteString(sql[:at])
		opener, closer := 1, ""
		switch sql = sql[at:]; {
		case sql[0] == '\'':
			closer = "'"
		case strings.HasPrefix(sql, "--"):
			opener, closer = 2, "\n"
		case strings.HasPrefix(sql, "/*"):
			opener, closer = 2, "*/"
		}
		code.WriteByte(' ')
		_, sql, _ = strings.Cut(sql[opener:], closer)
	}
}
