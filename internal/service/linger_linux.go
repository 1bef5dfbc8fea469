package service

import (
	"errors"
	"log"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/mounts"
	"guardfs/internal/proc"
)

var callStay = declare("stay", func(r request, _ none) (none, error) {
	r.setTemporary(false)
	return none{}, nil
})

// Stay keeps a temporary mount up after its last session.
func (c *Client) Stay() error {
	// A run that is leaving then either sees this, or has tried to unmount while this client held the mount.
	defer mounts.TakeTurn(c.workspace)()
	return callStay.tell(c, none{})
}

type lingerRequest struct {
	Survivors []proc.Identity
	// Dismiss ends a mount that was to stay, too.
	Dismiss bool
}

var callLinger = declareStable("linger", func(r request, in lingerRequest) (none, error) {
	if in.Dismiss && r.guarded() {
		return none{}, ErrGuarded
	}
	if in.Dismiss {
		r.setTemporary(true)
	}
	r.linger(in.Survivors)
	return none{}, nil
})

// lingering is the state of a temporary mount whose last session has ended while it was still needed.
type lingering struct {
	mu     sync.Mutex
	active bool
	// survivors may come back to the workspace by its path, and must then find it guarded.
	survivors []proc.Identity
}

// linger has the daemon unmount as soon as nothing needs the mount, unless someone asks for it to stay.
func (d *daemon) linger(survivors []proc.Identity) {
	l := &d.lingering
	l.mu.Lock()
	defer l.mu.Unlock()
	l.survivors = append(l.survivors, survivors...)
	if !l.active {
		l.active = true
		go d.unmountWhenIdle()
	}
}

func (d *daemon) unmountWhenIdle() {
	const interval = 500 * time.Millisecond
	idle := func() bool { return d.temporary.Load() && len(d.callers.Sessions()) == 0 }
	var witness mounts.Process // the last one that needed the mount, which is cheaper to ask again than all
	for ; ; time.Sleep(interval) {
		if !idle() || d.stillNeeds(witness) || d.hasSurvivors() {
			continue
		}
		workspace := d.fs.Mountpoint()
		if needing := append(mounts.Dependants(workspace, proc.All()), mounts.Holders(workspace)...); len(needing) > 0 {
			witness = needing[0]
			continue
		}
		witness = mounts.Process{}
		// A session that joins now holds the mount open, so the kernel decides the race.
		if err := mounts.Detach(workspace, false, idle); err != nil && !errors.Is(err, unix.EBUSY) {
			log.Printf("cannot unmount although nothing needs the mount: %v", err)
			return
		}
	}
}

func (d *daemon) stillNeeds(witness mounts.Process) bool {
	workspace := d.fs.Mountpoint()
	if witness.PID == 0 {
		return witness.Needs != "" && len(mounts.Dependants(workspace, nil)) > 0
	}
	process, alive := proc.Read(witness.PID)
	return alive && (mounts.Holds(process.PID, workspace) || len(mounts.Dependants(workspace, []proc.Stat{process})) > 0)
}

func (l *lingering) hasKnownSurvivors() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.survivors = slices.DeleteFunc(l.survivors, func(survivor proc.Identity) bool { return !survivor.Alive() })
	return len(l.survivors) > 0
}

// hasSurvivors also finds those that the known ones have started since.
func (d *daemon) hasSurvivors() bool {
	if d.lingering.hasKnownSurvivors() {
		return true
	}
	setting := daemonVariable + "=" + strconv.Itoa(os.Getpid())
	for _, process := range proc.All() {
		if process.State != 'Z' && slices.Contains(proc.Environment(process.PID), setting) {
			d.linger([]proc.Identity{process.Identity})
			return true
		}
	}
	return false
}
