package service

import (
	"guardfs/internal/caller"
	"guardfs/journal"
	"guardfs/journal/rulings"
)

var callRecord = declareStore("record", (*journal.Store).Record)

// Record implements [rulings.Log].
func (c *Client) Record(ruling rulings.Ruling) (uint64, error) { return callRecord.ask(c, ruling) }

var callRuling = declareStore("ruling", (*journal.Store).Ruling)

// Ruling implements [rulings.Log].
func (c *Client) Ruling(id uint64) (rulings.Ruling, error) { return callRuling.ask(c, id) }

var callTakeGrant = declareStore("take grant", (*journal.Store).TakeGrant)

// TakeGrant implements [rulings.Log].
func (c *Client) TakeGrant(digest string) (uint64, error) { return callTakeGrant.ask(c, digest) }

var callRulings = declareStore("rulings", func(s *journal.Store, p page) ([]rulings.Ruling, error) { return s.Rulings(p.Before, p.Limit) })

// Rulings implements [rulings.Log].
func (c *Client) Rulings(before uint64, limit int) ([]rulings.Ruling, error) {
	return callRulings.ask(c, page{Before: before, Limit: limit})
}

var callGrant = declare("grant", func(r request, id uint64) (none, error) {
	ruling, err := r.store.Ruling(id)
	if err != nil {
		return none{}, err
	}
	// A sandbox hides its ancestors from a process, but not from the daemon.
	if who := r.who(); r.callers.Guarded(who) || caller.Descends(who.PID, ruling.Asker) {
		return none{}, ErrGuarded
	}
	return none{}, r.store.Grant(id)
})

// Grant implements [rulings.Log].
func (c *Client) Grant(id uint64) error { return callGrant.tell(c, id) }
