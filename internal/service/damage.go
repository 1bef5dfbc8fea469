package service

import (
	"sync"

	"guardfs/journal"
)

// WatchDamage is [journal.Store.WatchDamage] for this client's calls from now on.
func (c *Client) WatchDamage() (met func() error) {
	failures := new(sync.Map)
	c.conn.Failures = failures
	return func() error {
		failure, _ := failures.Load(journal.ErrDamaged)
		err, _ := failure.(error)
		return err
	}
}
