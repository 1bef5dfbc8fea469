// Package intercept classifies a shell command before it runs, and runs none of it.
//
// The command is followed as a shell would follow it (internal/shell), with a model of each known
// program (internal/program). That yields its effects: deletes this path, starts that program. Each
// is weighed against what the mount can bring back (internal/judge) and against the rule packs
// (packs, read by internal/rule), and the worst decides. What is destructive and cannot be resolved
// is stopped, and so is a command on which the classifier itself fails.
package intercept
