package main

import (
	"encoding/json"
	"runtime"

	"guardfs/intercept"
	"guardfs/internal/service"
	"guardfs/policy"
)

// rehearse has another core do what is slow only the first time, while the hook waits for the daemon
// or the store. It goes in the order in which the hook needs things, and nothing depends on its end.
func rehearse(command string) {
	if runtime.GOMAXPROCS(0) == 1 {
		return
	}
	go func() {
		defer func() { _ = recover() }() // a fault is for the real check to meet and report
		service.Rehearse()
		_ = json.Unmarshal([]byte(`{"retention":{},"rules":{},"confine":{}}`), policy.Default())
		intercept.Rehearse(command)
	}()
}
