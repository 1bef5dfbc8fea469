#!/bin/sh
# Only stressors that stay in their temporary folder. Each stops at its count, or after a second.
set -eu
for job in access:50 chmod:20 chown:50 copy-file:20 dentry:100 dir:100 dirdeep:50 dirmany:100 dnotify:5 \
	fallocate:2 fcntl:100 filename:20 flock:500 fpunch:2 hdd:100 inotify:1 lease:100 link:1 locka:500 lockf:500 \
	lockofd:500 msync:10 rename:100 seek:100 symlink:1 touch:100 utime:50 xattr:1; do
	name=${job%:*}
	case $name in
	copy-file) set -- --copy-file-bytes 128M ;;
	fallocate | hdd | msync) set -- "--$name-bytes" 4M ;;
	seek) set -- --seek-size 4M ;;
	dir) set -- --dir-dirs 100 ;;
	*) set -- ;;
	esac
	if report=$(stress-ng --temp-path . --verify --timeout 1 "--$name" 1 "--$name-ops" "${job#*:}" "$@" 2>&1); then
		echo "$name passed"
		echo "$report" | grep -i -e skip -e fail | sed 's/\[[0-9]*\]//'
	else
		echo "$name: $report" >&2
		exit 1
	fi
done
