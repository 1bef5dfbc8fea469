package layout

import "guardfs/internal/disk"

// A rootShield has nothing to do where no daemon runs.
type rootShield struct{}

func (rootShield) raise(history) {}

func (rootShield) cover(disk.Place) {}

func (rootShield) lower() {}

func (history) clearBind() {}
