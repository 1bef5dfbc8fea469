package policy

import "errors"

// ErrProtected means that a path which is to be destroyed is one that the policy protects.
var ErrProtected = errors.New("the policy protects it")

// A Target is a path that a command may destroy.
type Target struct {
	Path string
	// Tree takes in all that is below a folder.
	Tree bool
	// AttrsOnly means that only its mode or owner will change.
	AttrsOnly bool
	// Sure means that the command is known to reach all of it, so that a protected path in it is an error.
	Sure bool
	// Vague means that the command does not name it: a pattern or a search may reach it.
	Vague bool
	// Goes means that the command deletes it or moves it away, and does not write to it.
	Goes bool
}

// A Move is a rename that a command is expected to make, to a path that is free. It needs no copy: the
// file's identity is noted, and the rename is recorded if that file turns up at the other path.
type Move struct{ From, To string }
