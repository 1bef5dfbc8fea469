package main

import "guardfs/journal"

func (in *invocation) listStrays(journal.Journal, trail, sieve) error { return nil }
