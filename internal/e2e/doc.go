// Package e2e has the tests that drive the built program, on real mounts. They know it only as its users do:
// by its output, its exit codes and the files that it leaves.
package e2e
