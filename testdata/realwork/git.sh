#!/bin/sh
set -eu
export GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
git init -q -b main origin
cd origin
for i in 1 2 3 4 5; do
	mkdir -p "part$i"
	for j in 1 2 3 4 5 6; do seq "$((i * j * 50))" >"part$i/file$j"; done
	ln -s "part$i/file1" "link$i"
	chmod +x "part$i/file2"
	git add -A
	git commit -qm "part $i"
done
cd ..
git clone -q origin clone # by hard links
git clone -q --no-local origin packed
cd clone
git checkout -qb topic HEAD~3
for i in 1 2 3; do
	echo "topic $i" >>part1/file1
	git commit -qam "topic $i"
done
git mv part2 moved
git commit -qm move
git rebase -q main
git worktree add -q ../tree -b other main
git -C ../tree rm -qr part3
git -C ../tree commit -qm remove
git merge -q --no-edit other
git worktree remove ../tree
git worktree add -q ../stays other
echo draft >>part4/file4
git stash -q
git -c pack.threads=1 gc -q --prune=now
git stash pop -q
git push -q origin topic
for repository in ../origin ../packed ../stays .; do
	git -C "$repository" fsck --strict
	git -C "$repository" status --short
	git -C "$repository" log --all --format='%H %s'
done
