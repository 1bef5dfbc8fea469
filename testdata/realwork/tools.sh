#!/bin/sh
set -eu
mkdir -p src/locked
seq 100000 >src/numbers
ln src/numbers src/twin
ln -s numbers src/link
truncate -s 50M src/sparse
echo end >>src/sparse
echo kept >src/locked/file
chmod 555 src/locked
setfattr -n user.note -v hello src/numbers
setfacl -m u:61002:r src/sparse
cp -a src copy
tar --sparse --xattrs --acls -cf - src | (mkdir untarred && tar --xattrs --acls -xpf - -C untarred)
diff -r src copy
diff -r src untarred/src
test "$(du -k copy/sparse | cut -f1)" -lt 1024
sed -i s/1/one/ copy/numbers
sort -r -o copy/twin copy/twin
dd if=src/numbers of=copy/direct bs=4096 count=16 iflag=direct oflag=direct status=none
printf 'out: in\n\tcp in out\n' >Makefile
touch -d 2020-01-01 in
make
make
touch -d 2020-01-01 out
echo changed >in
make

# Write, then execute at once.
for i in $(seq 30); do
	printf '#!/bin/sh\necho %s\n' "$i" >script
	chmod +x script
	./script
	cp /bin/echo program
	./program "$i"
done
