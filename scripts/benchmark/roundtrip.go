package main

import (
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("roundtrip", "one request that asks for next to no work, which is the least that any change waits", measureRoundTrip)
}

// measureRoundTrip uses statfs, since the kernel never caches its answer.
func measureRoundTrip(r *rig) {
	const requests = 2000
	var contenders []func() time.Duration
	for _, system := range r.systems {
		dir := r.mount(system, r.folder(), false).dir
		contenders = append(contenders, func() time.Duration {
			began := time.Now()
			for range requests {
				r.check(unix.Statfs(dir, &unix.Statfs_t{}))
			}
			return time.Since(began) / requests
		})
	}
	for i, took := range r.inTurns(contenders...) {
		r.report("a round trip to "+r.systems[i], "%d µs", took.Microseconds())
	}
}
