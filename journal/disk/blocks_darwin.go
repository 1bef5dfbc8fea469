package disk

import "golang.org/x/sys/unix"

// NextData returns offset. See [Copy] for why no hole is skipped.
func NextData(_ int, offset int64) int64 { return offset }

// Clone always fails with ENOTSUP, since [Copy] shares no blocks here.
func Clone(int, int) error { return unix.ENOTSUP }

func punchHole(int, int64, int64) error { return unix.ENOTSUP }
