package disk

import (
	"math"

	"golang.org/x/sys/unix"
)

// NextData returns offset. See [Copy] for why no hole is skipped.
func NextData(_ int, offset int64) int64 { return offset }

// NextHole knows of none.
func NextHole(int, int64) int64 { return math.MaxInt64 }

// Clone always fails with ENOTSUP, since [Copy] shares no blocks here.
func Clone(int, int) error { return unix.ENOTSUP }

func punchHole(int, int64, int64) error { return unix.ENOTSUP }
