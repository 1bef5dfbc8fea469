package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"guardfs/internal/text"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/layout"
	"guardfs/journal/versions"
)

// hurriedConversion is the size of the pooled versions that even a hook waits for.
const hurriedConversion = 128 << 20

func (o Options) notify(format string, args ...any) {
	if o.Notify != nil {
		o.Notify(fmt.Sprintf(format, args...))
	}
}

// progress returns what tells, at the start and then now and again, how far some work has come.
func (o Options) progress(format string) func(done, all int) {
	const interval = 2 * time.Second
	var told time.Time
	return func(done, all int) {
		if time.Since(told) >= interval {
			told = time.Now()
			o.notify(format, done+1, all)
		}
	}
}

// upgrade brings a store of format 1 up to date. The number is raised before any version is converted, so that no older guardfs misreads it.
func (s *Store) upgrade(options Options) error {
	if s.dir.Format == layout.Format {
		return nil
	}
	if err := s.raiseFormat(); err != nil {
		return fmt.Errorf("cannot convert the history to format %d: %w", layout.Format, err)
	}
	if !s.joins {
		options.notify("the history now has format %d, and is in %s", layout.Format, text.Quote(s.dir.Path()))
	}
	return nil
}

func (s *Store) raiseFormat() error {
	// A step counted a pooled version as the size of its index.
	steps, _, err := s.versions.PooledSteps()
	for i := 0; i < len(steps) && err == nil; i++ {
		err = ignoreNotFound((&checker{Store: s}).recount(StepID(steps[i])))
	}
	if err != nil {
		return err
	}
	err = s.eraseEach(versions.FormerHintTag, func(_, _ []byte) bool { return true })
	if err = errors.Join(err, s.write(kv.Write{Key: schema.Key(schema.TotalsTag)}), s.Sync(), s.db.Sync(), s.space.Secure(), fault.At("raise format")); err != nil {
		return err
	}
	return s.dir.SetFormat()
}

// convert may leave pooled versions as they are, since those can be read, expired and purged too.
func (s *Store) convert(options Options) {
	if !s.versions.Pooled() || options.Rebuild { // the repair that follows converts them
		return
	}
	if _, size, err := s.versions.PooledSteps(); err == nil && size > hurriedConversion && !options.Patient {
		return
	}
	damaged, err := s.versions.Convert(context.Background(), false, options.progress("converting the history: version %d of %d of big files"))
	if err != nil {
		options.notify("some versions of big files are not converted yet (%v); they can be restored as they are", err)
	} else if len(damaged) > 0 {
		options.notify("some versions of big files are damaged; `guardfs fsck` names them")
	}
}
