package doctor

func examineMachine() []Diagnosis {
	const needsLinux = "only the mount needs it, and that needs Linux"
	return []Diagnosis{
		Diagnosis{Check: "fuse"}.is(Optional, "macOS has no mount, so no `run` or `mount`; hooks keep the files that a command names, and rm, log, restore and undo work").
			fixedBy("run `guardfs install AGENT`, then start the agent as usual"),
		Diagnosis{Check: "fusermount3"}.is(Skipped, needsLinux),
		Diagnosis{Check: "apparmor"}.is(Skipped, "macOS has none"),
		Diagnosis{Check: "allow-other"}.is(Skipped, needsLinux),
		Diagnosis{Check: "landlock"}.is(Optional, "`run --confine` needs Linux").fixedBy("use the agent's own sandbox"),
	}
}
