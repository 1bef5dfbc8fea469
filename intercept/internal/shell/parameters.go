package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
)

// remoteHome stands for the home folder on another machine.
const remoteHome = "/home/user"

// parameter returns the value of a variable or a special parameter, or an array's elements.
func (sh *interpreter) parameter(name, dir string) []string {
	if values, ok := sh.assigned(name); ok {
		return values
	}
	if index, err := strconv.Atoi(name); err == nil || name == "@" || name == "*" {
		switch {
		case sh.params == nil:
			return []string{mark.Unset}
		case err != nil:
			return sh.params[1:]
		case index >= 0 && index < len(sh.params):
			return sh.params[index : index+1]
		}
		return []string{""}
	}
	return []string{sh.inherited(name, dir)}
}

func (sh *interpreter) inherited(name, dir string) string {
	switch name {
	case "PWD":
		return dir
	case "HOME":
		if sh.site != effect.Local {
			return remoteHome
		}
		if sh.Home != "" {
			return sh.Home
		}
	case "USER", "LOGNAME":
		return path.Base(sh.inherited("HOME", dir))
	case "TMPDIR":
		if temp := sh.Getenv(name); path.IsAbs(temp) && sh.site == effect.Local {
			return temp
		}
		return "/" + mark.NoTemp
	case "IFS":
		return " \t\n"
	case "SHELL", "BASH":
		return "/bin/bash"
	case "BASH_SOURCE":
		return sh.parameter("0", dir)[0]
	case "$", "!", "?", "#", "RANDOM", "SRANDOM", "BASHPID", "PPID", "UID", "EUID", "SECONDS", "EPOCHSECONDS", "HOSTNAME", "LINENO":
		return mark.Name
	}
	switch {
	case strings.Contains(name, "SECRET_ACCESS_KEY") || strings.HasSuffix(name, "PRIVATE_KEY"):
		return mark.Unset + mark.Secret
	case slices.ContainsFunc([]string{"TOKEN", "SECRET", "PASSWORD", "_KEY"}, func(end string) bool { return strings.HasSuffix(name, end) }):
		return mark.Unset + mark.Token
	}
	return mark.Unset
}

func (sh *interpreter) expandParameter(p *syntax.ParamExp, dir string) []string {
	if !sh.descend() {
		return []string{mark.Unknown}
	}
	defer sh.ascend()
	if p.Param == nil || p.Flags != nil || p.Modifiers != nil || p.Names != 0 || p.Length || p.Width || p.IsSet {
		sh.substitutionsIn(p, dir)
		if p.Length {
			return []string{mark.Name}
		}
		return []string{mark.Unknown}
	}
	name := p.Param.Value
	values := sh.elements(p, sh.parameter(name, dir), dir)
	if p.Excl {
		if values = []string{mark.Unknown}; p.Index == nil {
			values = sh.parameter(strings.Join(sh.parameter(name, dir), ""), dir)
		}
	}
	switch {
	case p.Exp != nil && p.Exp.Op <= syntax.AssignUnsetOrNull:
		return sh.withDefault(p, values, dir)
	case p.Slice != nil:
		sh.substitutionsIn(p, dir)
		if name == "@" || p.Index != nil {
			return values // more than the slice, which is the safe side
		}
	case p.Exp == nil && p.Repl == nil:
		return values
	}
	operation := sh.literalOperation(p, dir)
	edited := make([]string, len(values))
	for i, value := range values {
		edited[i] = sh.edit(operation, value)
	}
	return edited
}

func (sh *interpreter) elements(p *syntax.ParamExp, values []string, dir string) []string {
	index := "0"
	if word, ok := p.Index.(*syntax.Word); ok {
		index = sh.word(word, dir)
	} else if p.Index != nil {
		sh.substitutionsIn(p.Index, dir)
		index = "@"
	}
	at, err := strconv.Atoi(index)
	switch {
	case err != nil || at < 0 || p.Param.Value == "@" || p.Param.Value == "*":
		return values
	case at < len(values):
		return values[at : at+1]
	case len(values) > 0 && place.IsPattern(values[len(values)-1]):
		return values[len(values)-1:] // it may have been many
	}
	return []string{""}
}

// withDefault handles ${name:-word} and its kin.
func (sh *interpreter) withDefault(p *syntax.ParamExp, values []string, dir string) []string {
	operand, name := sh.word(p.Exp.Word, dir), p.Param.Value
	if len(values) > 1 {
		return values
	}
	value := strings.Join(values, "")
	inherited := strings.HasPrefix(value, mark.Unset) || value == "/"+mark.NoTemp
	switch p.Exp.Op {
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		switch value {
		case "":
			value = mark.Unknown // the shell stops here
		case "/" + mark.NoTemp:
			value = "/tmp"
		}
		return []string{value}
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		if value == "" {
			return nil
		}
		return []string{operand}
	}
	// The command will have this process's environment, as far as anyone can tell.
	if inherited && operand != "" && sh.Getenv(name) == "" || value == "" {
		if value = operand; p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull {
			sh.assign(name, value)
		}
	} else if inherited && strings.HasPrefix(name, "XDG_") {
		value = sh.Getenv(name)
	}
	return []string{value}
}

// literalOperation returns p as an operation on the variable v, with its own operands expanded.
func (sh *interpreter) literalOperation(p *syntax.ParamExp, dir string) *syntax.ParamExp {
	literal := func(word *syntax.Word) *syntax.Word {
		return &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: sh.word(word, dir)}}}
	}
	operation := &syntax.ParamExp{Param: &syntax.Lit{Value: "v"}, Slice: p.Slice}
	if p.Exp != nil {
		operation.Exp = &syntax.Expansion{Op: p.Exp.Op, Word: literal(p.Exp.Word)}
	}
	if p.Repl != nil {
		operation.Repl = &syntax.Replace{All: p.Repl.All, Orig: literal(p.Repl.Orig), With: literal(p.Repl.With)}
	}
	return operation
}

// edit trims, replaces or slices a value. Of a pattern, only the shape of the result is known.
func (sh *interpreter) edit(operation *syntax.ParamExp, value string) string {
	const longest, price = 512, 256
	operand, with := "", ""
	if operation.Exp != nil {
		operand = operation.Exp.Word.Lit()
	} else if operation.Repl != nil {
		operand, with = operation.Repl.Orig.Lit(), operation.Repl.With.Lit()
	}
	if mark.IsOpaque(value+operand+with) || len(value)+len(operand)+len(with) > longest || !sh.spend(price) || !hasPlainBounds(operation.Slice) {
		return mark.From(value, operand, with)
	}
	if place.IsPattern(value) {
		switch {
		case !strings.Contains(operand+with, "/") && !strings.Contains(with, "..") && operation.Slice == nil:
			if dir, name := path.Split(value); name != "" && name[0] != '.' && !strings.ContainsAny(name, mark.Some+mark.All) {
				return dir + mark.Name
			}
			return value
		case operation.Exp != nil && operand == "*/":
			return mark.Name
		case operation.Exp != nil && operand == "/*":
			return path.Dir(value)
		case strings.ContainsAny(operand, "*?[") || operation.Slice != nil:
			return mark.Unknown
		}
	}
	if operation.Exp != nil && operation.Exp.Op > syntax.RemLargePrefix && (operation.Exp.Op < syntax.UpperFirst || operation.Exp.Op > syntax.LowerAll) {
		return mark.Unknown
	}
	edited, err := expand.Literal(&expand.Config{Env: expand.ListEnviron("v=" + value)}, &syntax.Word{Parts: []syntax.WordPart{operation}})
	if err != nil {
		return mark.Unknown
	}
	return edited
}

func hasPlainBounds(slice *syntax.Slice) bool {
	plain := func(bound syntax.ArithmExpr) bool {
		word, ok := bound.(*syntax.Word)
		return bound == nil || ok && word.Lit() != "" && len(word.Lit()) < 6 && strings.Trim(word.Lit(), "0123456789") == ""
	}
	return slice == nil || plain(slice.Offset) && plain(slice.Length)
}
