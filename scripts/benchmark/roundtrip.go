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
	// A real caller works between two requests, which is time for the daemon's core to fall asleep.
	const requests, ownWork = 2000, 50 * time.Microsecond
	var contenders []func() time.Duration
	for _, system := range r.systems {
		dir := r.mount(system, r.folder(), false).dir
		contenders = append(contenders, func() (waited time.Duration) {
			for range requests {
				began := time.Now()
				r.check(unix.Statfs(dir, &unix.Statfs_t{}))
				waited += time.Since(began)
				for began = time.Now(); time.Since(began) < ownWork; {
					continue
				}
			}
			return waited / requests
		})
	}
	for i, took := range r.inTurns(contenders...) {
		r.report("a round trip to "+r.systems[i], "%d µs", took.Microseconds())
	}
}
