// Package journal is the one place where content is kept, recovered and expired.
//
// A [Store] pairs badger records with a quarantine of versions. Every change to
// the workspace takes the same path through it: keep what will be lost, write
// the record, act. docs/architecture.md gives the format and the write ordering.
//
// Commands read history through [Journal], which the mount's client also
// implements, so they need not know who owns the store.
package journal
