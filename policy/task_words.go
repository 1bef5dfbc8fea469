package policy

import (
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/internal/text"
)

const maxRuleLength = 1024

// wordsOf splits a rule as a shell would. A rule is compared with one program's arguments, so
// whatever a shell would act on could never match, and is an error.
func wordsOf(rule string) ([]string, error) {
	if len(rule) > maxRuleLength {
		return nil, fmt.Errorf("is over %d bytes long; keep only its first words", maxRuleLength)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(rule), "")
	if err != nil {
		return nil, errors.New(`is not a whole command; close its quotes, and write plain words like "cargo test"`)
	}
	if len(file.Stmts) == 0 {
		return nil, errors.New("is empty; name a program, or remove it")
	}
	statement := file.Stmts[0]
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	_, isJoined := statement.Cmd.(*syntax.BinaryCmd)
	switch {
	case isJoined || len(file.Stmts) > 1 || statement.Semicolon.IsValid():
		return nil, errors.New("has a pipe or a separator; give each command a rule of its own")
	case len(statement.Redirs) > 0:
		return nil, errors.New("has a redirect; leave that out, since any redirect inside the workspace is allowed")
	case !isCall || statement.Negated:
		return nil, errors.New(`is shell syntax; write a program and its first words, like "cargo test"`)
	case len(call.Assigns) > 0:
		return nil, errors.New("sets a variable; leave that out, since matching skips assignments")
	}
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		var isLiteral bool
		if words[i], isLiteral = literal(word.Parts, text.Unquoted); !isLiteral {
			return nil, errors.New("has a variable or a substitution; write the words out, or end the rule before it")
		}
	}
	if words[0] == "" || words[0][0] == '-' || strings.HasSuffix(words[0], "/") {
		return nil, errors.New(`does not start with a program; write it like "cargo test"`)
	}
	return words, nil
}

// literal returns a word less its quotes, unless a shell would expand part of it.
func literal(parts []syntax.WordPart, quotes text.Quoting) (word string, ok bool) {
	for _, part := range parts {
		piece, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			piece, ok = text.Unescape(part.Value, quotes), true
		case *syntax.SglQuoted:
			piece, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			piece, ok = literal(part.Parts, text.InQuotes)
		}
		if !ok {
			return "", false
		}
		word += piece
	}
	return word, true
}

// ruleOf spells words in one way, so that rules which differ only in spaces or quotes are duplicates.
func ruleOf(words []string) string {
	spelled := make([]string, len(words))
	for i, word := range words {
		startsOtherwise := i == 0 && (syntax.IsKeyword(word) || strings.Contains(word, "="))
		if spelled[i] = word; word == "" || startsOtherwise || strings.ContainsAny(word, " \t\r\n'\"\\$`|&;<>()#") {
			spelled[i] = text.SingleQuoted(word)
		}
	}
	return strings.Join(spelled, " ")
}
