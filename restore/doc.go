// Package restore plans and applies undo, redo and restore from the journal.
//
// It plays the changes backwards over a model of the paths that they touch,
// which gives the tree as it was and where each part of it is now. It compares
// that with the disk to find conflicts, and what is left is the [Plan]. Applying
// a plan is a step like any other, so it keeps what it replaces, can itself be
// undone, and can be finished if it is cut short.
//
// The same model, read and not applied, gives a step's [Net] changes, a [Diff], a [Log] and the [Past].
package restore
