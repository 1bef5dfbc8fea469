// Package repository takes back what steps did to git repositories, by its meaning.
//
// One file of git's holds many things: the index all that is staged, packed-refs or a reftable every
// branch. Putting back its old bytes is right only if nothing has happened since. Otherwise this
// package has git read three states on temporary copies: before the changes, after them, and now. It
// reverses the refs, reflog entries, index entries and settings in which the first two differ, has git
// write the result, and hides those files from the plan that puts bytes back.
//
// Later work always stays, even under force, and so does a remote-tracking ref that a push moved.
package repository
