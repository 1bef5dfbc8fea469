package shell

import (
	"maps"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
)

type function struct {
	body           *syntax.Stmt
	source, script string
	active         bool
}

type functionCall struct {
	returns  []string
	shadowed map[string]variable
}

func (sh *interpreter) declareFunction(declaration *syntax.FuncDecl, dirs []string) outcome {
	names := declaration.Names
	if declaration.Name != nil {
		names = []*syntax.Lit{declaration.Name}
	}
	if declaration.Body == nil {
		return either(dirs)
	}
	if len(names) == 0 { // zsh runs one that has no name at once
		return sh.statement(declaration.Body, dirs)
	}
	for _, name := range names {
		sh.functions[name.Value] = &function{body: declaration.Body, source: sh.source, script: sh.script}
	}
	return outcome{ok: dirs}
}

func (sh *interpreter) callFunction(f *function, args []string, dir string) outcome {
	if f.active {
		if sh.concurrent && len(args) == 1 {
			sh.flag(effect.ForkBomb)
		}
		// The function may be local to a subshell that has ended, or stand in for the program of its name.
		return sh.builtinOrProgram(args, dir)
	}
	if f.script != "" && !sh.canAfford() {
		sh.print(mark.Unknown)
		return either([]string{dir})
	}
	outer, call := sh.context, &functionCall{shadowed: map[string]variable{}}
	zero := sh.parameter("0", dir)
	sh.source, sh.script, sh.params, sh.call, sh.concurrent = f.source, f.script, slices.Concat(zero, args[1:]), call, false
	f.active = true
	result := sh.statement(f.body, []string{dir})
	f.active = false
	for _, name := range slices.Sorted(maps.Keys(call.shadowed)) {
		sh.variables.set(name, call.shadowed[name])
	}
	sh.source, sh.script, sh.params, sh.call, sh.concurrent = outer.source, outer.script, outer.params, outer.call, outer.concurrent
	return result.or(either(call.returns))
}
