// Package policy holds the configuration and the decisions that follow from it: which paths are
// protected, which are regenerable, and the reason codes that go on record. A path in doubt is kept,
// and a workspace's file can only tighten the policy until it is trusted.
//
// It has no side effects: it reads files, and never writes one or runs a program.
//
// Paths are relative to the workspace and slash-separated. They are raw bytes, which need not be
// UTF-8, and "" is the root.
package policy
