package main

import "golang.org/x/sys/unix"

func blockSize(volume *unix.Statfs_t) int64 { return int64(volume.Bsize) }

func examineMachine() []diagnosis {
	const needsLinux = "only the mount needs it, and that needs Linux"
	return []diagnosis{
		diagnosis{Check: "fuse"}.is(optional, "macOS has no mount, so no `run` or `mount`; hooks keep the files that a command names, and rm, log, restore and undo work").
			fixedBy("run `guardfs install AGENT`, then start the agent as usual"),
		diagnosis{Check: "fusermount3"}.is(skipped, needsLinux),
		diagnosis{Check: "apparmor"}.is(skipped, "macOS has none"),
		diagnosis{Check: "allow-other"}.is(skipped, needsLinux),
		diagnosis{Check: "landlock"}.is(optional, "`run --confine` needs Linux").fixedBy("use the agent's own sandbox"),
	}
}
