package intercept

import (
	"slices"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/program"
	"guardfs/intercept/internal/rule"
	"guardfs/policy"
)

// publishing is what a gate guards unless it names commands of its own.
var publishing = []string{
	"git|hub push", "npm|pnpm|yarn|bun|cargo|poetry|uv|hatch|flit|pdm|deno|jsr|vsce publish", "yarn ** npm publish", "npm pub", "git subtree push", "docker|podman compose push", "gem push", "twine upload",
	"gh pr|release|gist create|new", "gh release upload", "gh repo create --push", "glab mr|release create|new", "docker|podman push", "docker|podman image push",
	"docker ** build --push", "dotnet nuget push", "helm push",
}

// Gates returns the gates that the request must pass. A block needs none.
func (a *Assessment) Gates() (gates []policy.Gate) {
	for _, gate := range a.checker.facts.Policy.Gates {
		patterns := gate.Commands
		if len(patterns) == 0 {
			patterns = publishing
		}
		if slices.ContainsFunc(a.effects, func(e effect.Effect) bool {
			return e.Kind == effect.Run && !slices.Contains(e.Args, "--help") && !slices.Contains(e.Args, "--dry-run") &&
				slices.ContainsFunc(patterns, func(pattern string) bool { return rule.Fits(pattern, program.Name(e.Args[0]), e.Args[1:]) })
		}) {
			gates = append(gates, gate)
		}
	}
	return gates
}
