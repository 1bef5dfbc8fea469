#!/bin/sh
# Usage: testdata/stores/make.sh > testdata/stores/format-N.tar.gz
#
# Makes a workspace with a small history, with the guardfs on PATH. Run it once for each new store
# format. The archives that are there never change: every later build must restore from them.
# format-1.tar.gz was written by commit 9cda590.
# format-1-early.tar.gz is from before big files had pools, and ends with step 5.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export HOME="$scratch/home" XDG_STATE_HOME=
mkdir "$HOME" "$scratch/ws"
cd "$scratch/ws"
mkdir -p src/empty
echo expired > old
echo main > src/main.go
echo odd > "$(printf 'src/odd \377\n名.txt')"
ln -s main.go src/link
ln src/main.go src/twin
setfattr -n user.note -v kept src/main.go
echo readme > README.md
echo notes > notes
echo secret > secret
head -c 300000 /dev/zero > big.log
echo held > held
echo last > last
# Over 4 MiB, in blocks that all differ and compress well, with a hole and a short last block.
seq -f %4095g 1030 > data.db
printf end | dd of=data.db bs=4096 seek=1040 conv=notrunc status=none
chmod 750 src
touch -d @1000000000.5 src/main.go README.md
{
	guardfs run -- rm old
	guardfs gc --older-than 0s
	guardfs checkpoint start
	guardfs run -- rm -r src
	guardfs run -- sh -c 'echo oops > README.md; echo more >> big.log; mv notes moved; chmod 600 moved; echo new > new'
	guardfs run -- rm secret
	guardfs undo
	# shellcheck disable=SC2016 # another shell expands it
	edit='printf "$0" | dd of=data.db bs=4096 seek="$1" conv=notrunc status=none'
	guardfs run -- sh -c "$edit" one 7
	guardfs checkpoint middle
	guardfs run -- sh -c "$edit" two 1035
	guardfs check --enforce -- 'git push --force' || true
	# A hold stays open, and a daemon dies with its newest records not yet synced.
	guardfs check --enforce -- 'rm held'
	cd ..
	daemon=$(guardfs mount --json ws | sed 's/.*"pid":\([0-9]*\).*/\1/')
	(cd ws && sh -c "$edit; rm last data.db" three 7)
	kill -9 "$daemon"
	fusermount3 -uz ws
	cd ws
	rm held
} >&2
# A store that lies in its workspace goes wherever the archive does.
if [ ! -d .guardfs/store ]; then
	mv "$(cat .guardfs/marker)/store" .guardfs/
	rm .guardfs/marker
fi
tar --format=posix --numeric-owner --sparse --xattrs --exclude=reserve -cz .
