#!/bin/sh
# Usage: testdata/stores/make.sh > testdata/stores/format-N.tar.gz
#
# Makes a workspace with a small history, with the guardfs on PATH. Run it once for each new store
# format. The archives that are there never change: every later build must restore from them.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export HOME="$scratch"
mkdir "$scratch/ws"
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
} >&2
tar --format=posix --numeric-owner --sparse --xattrs --exclude=reserve -cz .
