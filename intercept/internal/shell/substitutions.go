package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/intercept/internal/mark"
)

// substitute returns what some commands print.
func (sh *interpreter) substitute(statements []*syntax.Stmt, dir string) (printed string) {
	if !sh.descend() {
		return mark.Unknown
	}
	defer sh.ascend()
	sh.isolated(func() {
		if len(statements) == 1 && statements[0].Cmd == nil && len(statements[0].Redirs) == 1 && statements[0].Redirs[0].Op == syntax.RdrIn {
			printed = sh.read(dir, sh.word(statements[0].Redirs[0].Word, dir))
			return
		}
		printed = sh.capture(func() { sh.list(statements, []string{dir}) })
	})
	return printed
}

// processFile returns the name that stands for <(...) or >(...).
func (sh *interpreter) processFile(substitution *syntax.ProcSubst, dir string) string {
	sh.serial++
	name := "/dev/fd/" + strconv.Itoa(63+sh.serial)
	if substitution.Op != syntax.CmdOut {
		sh.disk.Write(name, sh.substitute(substitution.Stmts, dir))
		return name
	}
	source := sh.source
	sh.sinks[name] = func(text string) {
		sh.isolated(func() {
			sh.source, sh.stdin = source, text
			sh.substitute(substitution.Stmts, dir)
		})
	}
	sh.sinks[name]("")
	return name
}

// substitutionsIn follows the commands inside arithmetic and tests, whose own values are not worked out.
func (sh *interpreter) substitutionsIn(root syntax.Node, dir string) {
	depth := 0
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			depth--
			return true
		case *syntax.CmdSubst:
			sh.substitute(node.Stmts, dir)
			return false
		case *syntax.ProcSubst:
			sh.processFile(node, dir)
			return false
		case *syntax.UnaryArithm:
			sh.setToNumber(node.X, node.Op == syntax.Inc || node.Op == syntax.Dec)
		case *syntax.BinaryArithm:
			operator := node.Op.String()
			sh.setToNumber(node.X, strings.HasSuffix(operator, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, operator))
		}
		if depth >= maxFrames {
			sh.halt(ruleTooDeep)
		}
		if !sh.spend(0) {
			return false
		}
		depth++
		return true
	})
}

// setToNumber notes that arithmetic has set a variable to some number.
func (sh *interpreter) setToNumber(target syntax.ArithmExpr, assigns bool) {
	if word, ok := target.(*syntax.Word); ok && assigns {
		sh.assign(word.Lit(), mark.Name)
	}
}
