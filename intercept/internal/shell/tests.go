package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
)

// Tests on known strings are decided, so that a script is judged by the way that its arguments choose.

func matchesPattern(pattern, subject string) (matches, certain bool) {
	if pattern == "*" {
		return true, true
	}
	if mark.In(pattern) || place.IsPattern(subject) || strings.ContainsAny(pattern, `({\`) || len(pattern)+len(subject) > 255 {
		return false, false
	}
	// A star matches a slash here.
	return place.Glob(strings.ReplaceAll(pattern, "/", "\x01"), strings.ReplaceAll(subject, "/", "\x01")), true
}

// test decides the arguments of [ or [[, if it can.
func test(args []string, dir string) outcome {
	holds, certain := false, false
	switch {
	case len(args) == 3 && (args[1] == "=" || args[1] == "==" || args[1] == "!="):
		holds, certain = matchesPattern(args[2], args[0])
		holds, certain = holds == (args[1] != "!="), certain && !place.IsPattern(args[2])
	case len(args) == 2 && (args[0] == "-n" || args[0] == "-z"):
		holds, certain = (args[1] == "") == (args[0] == "-z"), args[1] == "" || !mark.OnlyOpaque(args[1]) && !strings.Contains(args[1], mark.NoTemp)
	}
	switch {
	case !certain:
		return either([]string{dir})
	case holds:
		return outcome{ok: []string{dir}}
	}
	return outcome{failed: []string{dir}}
}

func (sh *interpreter) testClause(clause *syntax.TestClause, dir string) outcome {
	switch expression := clause.X.(type) {
	case *syntax.UnaryTest:
		if operand, ok := expression.X.(*syntax.Word); ok {
			return test([]string{expression.Op.String(), sh.word(operand, dir)}, dir)
		}
	case *syntax.BinaryTest:
		left, leftOK := expression.X.(*syntax.Word)
		if right, ok := expression.Y.(*syntax.Word); ok && leftOK {
			return test([]string{sh.word(left, dir), expression.Op.String(), sh.word(right, dir)}, dir)
		}
	}
	sh.substitutionsIn(clause, dir)
	return either([]string{dir})
}
