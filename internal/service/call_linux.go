package service

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/control"
	"guardfs/internal/caller"
	"guardfs/journal"
	"guardfs/policy"
)

// A call is declared once, with the daemon's answer to it, next to the client's method that makes it.
type call[In, Out any] struct {
	method control.Method[In, Out]
	// stable means that it is the same in every protocol, since `status` or `unmount` needs it.
	stable bool
}

// none is the input or the output of a call that has none.
type none struct{}

var sentinels = control.Sentinels{
	"not found": journal.ErrNotFound, "damaged": journal.ErrDamaged, "guarded": ErrGuarded, "no space": unix.ENOSPC,
	"protected": policy.ErrProtected, "cancelled": context.Canceled,
}

// answers has a function for each call, which makes a daemon answer it.
var answers []func(*daemon)

// A request is a call as the daemon gets it.
type request struct {
	*daemon
	control.Call
}

func (r request) who() *caller.Process { return r.callers.Identify(r.Thread) }

func declareStable[In, Out any](name string, answer func(request, In) (Out, error)) call[In, Out] {
	method := control.Method[In, Out](name)
	answers = append(answers, func(d *daemon) {
		method.Serve(d.control, func(from control.Call, in In) (Out, error) { return answer(request{d, from}, in) })
	})
	return call[In, Out]{method, true}
}

// declare puts the protocol in the name, so that the daemon cannot misread a client of another version either.
func declare[In, Out any](name string, answer func(request, In) (Out, error)) call[In, Out] {
	return call[In, Out]{declareStable(name+" "+strconv.Itoa(protocol), answer).method, false}
}

// declareStore is for a call that the store answers alike for every caller.
func declareStore[In, Out any](name string, answer func(*journal.Store, In) (Out, error)) call[In, Out] {
	return declare(name, func(r request, in In) (Out, error) { return answer(r.store, in) })
}

func (k call[In, Out]) ask(c *Client, in In) (out Out, err error) {
	if !k.stable {
		if err := c.Status.CheckVersion(c.workspace); err != nil {
			return out, err
		}
	}
	return k.method.Call(c.conn, in)
}

func (k call[In, Out]) tell(c *Client, in In) error {
	_, err := k.ask(c, in)
	return err
}

// A longCall is one that its caller's context can cancel.
type longCall[In, Out any] struct{ call call[job[In], Out] }

type job[In any] struct {
	ID    uint64
	Input In
}

func declareLong[In, Out any](name string, answer func(context.Context, request, In) (Out, error)) longCall[In, Out] {
	return longCall[In, Out]{declare(name, func(r request, j job[In]) (Out, error) {
		// The kernel's own notice will not do: it comes for any signal, such as that of a resized window.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		r.jobs.Store(j.ID, cancel)
		defer r.jobs.Delete(j.ID)
		return answer(ctx, r, j.Input)
	})}
}

var callCancel = declare("cancel", func(r request, id uint64) (none, error) {
	if cancel, running := r.jobs.Load(id); running {
		cancel.(context.CancelFunc)()
	}
	return none{}, nil
})

// ask returns only once the daemon has stopped, also if ctx is cancelled.
func (k longCall[In, Out]) ask(ctx context.Context, c *Client, in In) (out Out, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	id, answered := rand.Uint64(), make(chan struct{})
	if ctx.Done() != nil {
		var cancelling sync.WaitGroup
		defer cancelling.Wait()
		defer close(answered)
		cancelling.Go(func() { c.cancelWhenDone(ctx, id, answered) })
		defer blockInterrupts()()
	}
	return k.call.ask(c, job[In]{id, in})
}

// cancelWhenDone keeps on until the answer comes, since a cancellation may overtake its job.
func (c *Client) cancelWhenDone(ctx context.Context, id uint64, answered <-chan struct{}) {
	for {
		select {
		case <-answered:
			return
		case <-ctx.Done():
			_ = callCancel.tell(c, id) // the job's own call reports a dead daemon
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// blockInterrupts leaves Ctrl-C to the other threads. One that waits for the daemon would handle it only after the answer.
func blockInterrupts() (unblock func()) {
	runtime.LockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1<<(unix.SIGINT-1) | 1<<(unix.SIGTERM-1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
