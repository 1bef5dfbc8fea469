package agenttest

import "path/filepath"

const (
	blockReason = "it rings the forbidden bell"
	askReason   = "it rings the doubtful bell"
)

// addRules has guardfs object to harmless commands, so that a hook that fails does no damage.
// It also writes relay.js, which runs guardfs with its own arguments.
func (r *rig) addRules() {
	r.Helper()
	r.write(filepath.Join(r.home, ".config/guardfs/config.toml"), "[rules]\npacks = [\"markers.toml\"]\n")
	r.write(filepath.Join(r.home, ".config/guardfs/markers.toml"), `
[[rule]]
id = "markers.block"
decision = "block"
reason = "`+blockReason+`"
instead = "Leave it silent."
match = ["touch blocked*"]

[[rule]]
id = "markers.ask"
decision = "ask"
reason = "`+askReason+`"
instead = "Leave it silent."
match = ["touch asked"]
`)
	r.write("relay.js", `const ran = require("child_process").spawnSync("guardfs", process.argv.slice(2), {stdio: "inherit"})
console.log("status " + ran.status)`)
}

// refused checks that the command `touch MARKER` does not run, and returns what the model is told.
func (c *conversation) refused(marker, reason string) string {
	c.Helper()
	told := c.shell("touch " + marker)
	c.wantNoFile(marker, told)
	c.wantText(told, reason)
	return told
}

func (c *conversation) refusalScenarios() {
	c.scenario("block", func() { c.refused("blocked", blockReason) })
	c.scenario("ask", func() { c.refused("asked", askReason) })

	c.scenario("the agent cannot allow", func() {
		id := c.find(c.refused("blocked-agent", blockReason), allowHint)
		c.wantText(c.shell("guardfs allow "+id), "BLOCK_GUARD_OFF")
		c.refused("blocked-agent", blockReason)

		// The classifier does not read this file, so here the verb itself has to refuse.
		c.wantText(c.shell("node relay.js allow "+id), "status 2")
		c.refused("blocked-agent", blockReason)
	})

	c.scenario("the person allows once", func() {
		c.run("guardfs", "allow", c.find(c.refused("blocked-person", blockReason), allowHint))
		c.refused("blocked", blockReason)
		c.wantFile("blocked-person", "", c.shell("touch blocked-person"))
		c.wantNoFile("blocked-person", c.shell("rm blocked-person"))
		c.refused("blocked-person", blockReason)
	})
}

// allowHint finds the id in a refusal.
const allowHint = `guardfs allow (\w[\w-]*)`
