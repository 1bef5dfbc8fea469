#!/bin/sh
set -eu
verified() {
	name=$1
	shift
	fio --name="$name" --size=4m --verify=crc32c --verify_fatal=1 --verify_state_save=0 --output=/dev/null "$@"
	echo "$name verified"
}
verified sequential --rw=write --bs=1m --end_fsync=1
verified random --rw=randwrite --bsrange=512-64k --numjobs=2
verified unaligned --rw=randwrite --bsrange=1000-9000 --bs_unaligned=1 --fallocate=none
verified mapped --rw=randwrite --bs=4k --ioengine=mmap
verified direct --rw=randrw --bs=16k --direct=1 --ioengine=libaio --iodepth=8
verified sequential --rw=randwrite --bs=8k # over a file that is there
