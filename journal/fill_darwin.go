package journal

import "guardfs/internal/disk"

func dress(fd int, _ *disk.Stat, entry *disk.Entry) error { return disk.Apply(fd, entry) }
