package main

import (
	"fmt"
	"time"
)

func init() {
	register("big-log", "append to a 1 GiB log, delete it and bring it back", bigLog)
	register("big-db", "change a 1 GiB SQLite database with 100 commands", bigDatabase)
}

// held is what the store of a workspace counts against its quota.
func (r *rig) held(dir string) string { return mebibytes(r.status(dir).Bytes) }

func bigLog(r *rig) {
	dir := r.folder()
	r.sh(dir, "yes a line of the log | head -c 1G > log; sync log")
	appending := r.median(func() time.Duration { return r.time(dir, "guardfs run -- sh -c 'echo more >> log'") })
	r.report("append to a 1 GiB log", "%s, %s kept", milliseconds(appending), r.held(dir))

	sum := r.sh(dir, "cksum < log")
	undo := func() time.Duration {
		r.sh(dir, "guardfs rm log")
		return r.time(dir, "guardfs undo")
	}
	r.report("undo its delete, with no mount", "%s, %s kept", milliseconds(r.median(undo)), r.held(dir))
	r.mount("guardfs", dir, false)
	r.report("undo its delete, mounted", "%s, %s kept", milliseconds(r.median(undo)), r.held(dir))
	r.sh(dir, `test "$(cksum < log)" = "`+sum+`"`)
}

func bigDatabase(r *rig) {
	const commands = 100
	dir, out := r.folder(), r.folder()
	r.sh(dir, `sqlite3 db 'create table t(id integer primary key, v);
		insert into t select value, randomblob(1000) from generate_series(1, 1048576)'`)
	sums, steps, times := map[int]string{}, map[int]int{}, make([]time.Duration, commands)
	for i := range times {
		if command := i + 1; command == 1 || command == commands/2 || command == commands {
			// A slow command can be several steps.
			sums[command], steps[command] = r.sh(dir, "cksum < db"), r.newestStep(dir)+1
		}
		times[i] = r.time(dir, `guardfs run -- sqlite3 db 'update t set v = randomblob(1000)
			where id in (select 1 + abs(random()) % 1048576 from generate_series(1, 100))'`)
	}
	r.report("update 100 rows of a 1 GiB database: first command", "%s", milliseconds(times[0]))
	r.report("each later command", "%s", milliseconds(median(times[1:])))
	r.sh(dir, "guardfs gc")
	r.report("kept after 100 commands, once packed", "%s, for a file of %s", r.held(dir), mebibytes(r.sizeOf(dir+"/db")))

	r.sh(dir, "rm db")
	for _, command := range []int{1, commands / 2, commands} {
		took := r.time(dir, fmt.Sprintf("guardfs restore db --step %d --to %s", steps[command], out))
		if r.sh(out, "cksum < db; rm db") != sums[command] {
			r.check(fmt.Errorf("the version before command %d differs", command))
		}
		r.report(fmt.Sprint("restore the version before command ", command), "%s", milliseconds(took))
	}
}
