package service

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The daemon's heap may grow by heapSlack between collections, or by leastGrowth percent if that is more.
const heapSlack, leastGrowth = 32 << 20, 20

// boundGarbage collects more often as the heap grows. Most of a large one is the table
// of nodes, which stays, so the usual doubling would only double the daemon.
func boundGarbage() {
	usual := debug.SetGCPercent(100)
	debug.SetGCPercent(usual)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(live)
		debug.SetGCPercent(min(max(int(100*heapSlack/(live[0].Value.Uint64()+1)), leastGrowth), usual))
		runtime.AddCleanup(new(*byte), adjust, struct{}{}) // it runs after the next collection
	}
	adjust(struct{}{})
}
