"""Usage: programs.py NAME. Each prints only what must be the same on any disk."""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import traceback


def attempt(call, *args):
    try:
        call(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def spawn(work, *args):
    sys.stdout.flush()
    pid = os.fork()
    if pid == 0:
        try:
            work(*args)
            sys.stdout.flush()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return pid


def join(*pids):
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


def read(path):
    with open(path) as file:
        return file.read()


def sqlite():
    def connect():
        return sqlite3.connect("rows.db", timeout=100, isolation_level=None)

    def writer(name):
        db = connect()
        db.execute("pragma wal_autocheckpoint=50")
        for i in range(300):
            db.execute("insert into rows values (?, ?, zeroblob(500))", (name, i))
        db.close()

    db = connect()
    print(db.execute("pragma journal_mode=wal").fetchall())
    db.execute("create table rows (writer, n, padding)")
    db.close()
    join(spawn(writer, "a"), spawn(writer, "b"))
    db = connect()
    rows = db.execute("select writer, count(distinct n) from rows group by 1").fetchall()
    assert rows == [("a", 300), ("b", 300)], rows
    db.execute("vacuum")
    assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
    db.close()


def locks():
    def probe(path):
        with open(path, "r+") as file:
            print(
                path,
                attempt(fcntl.flock, file, fcntl.LOCK_SH | fcntl.LOCK_NB),
                attempt(fcntl.lockf, file, fcntl.LOCK_EX | fcntl.LOCK_NB, 5, 0),
                attempt(fcntl.lockf, file, fcntl.LOCK_EX | fcntl.LOCK_NB, 5, 5),
            )

    def count(lock):
        for _ in range(100):
            with open("counter", "r+") as file:
                lock(file, fcntl.LOCK_EX)
                n = int(file.read())
                file.seek(0)
                file.write(str(n + 1))

    write("lock", "0123456789")
    os.link("lock", "twin")
    with open("lock", "r+") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        fcntl.lockf(held, fcntl.LOCK_EX, 5, 0)
        held.write("x")
        held.flush()
        os.rename("lock", "moved")
        join(spawn(probe, "moved"))
        join(spawn(probe, "twin"))
    join(spawn(probe, "moved"))
    write("counter", "0")
    for lock in fcntl.flock, fcntl.lockf:
        join(*[spawn(count, lock) for _ in range(3)])
    assert read("counter") == "600"


def sockets():
    def client(path):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            connection.sendall(path.encode())

    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        print(attempt(socket.socket(socket.AF_UNIX).bind, "socket"))
        os.rename("socket", "moved")
        os.link("moved", "twin")
        for path in "moved", "twin":
            join(spawn(client, path))
            print(server.accept()[0].recv(100))
    print(attempt(client, "moved"))
    os.unlink("moved")
    os.mkfifo("pipe")
    writer = spawn(write, "pipe", "through a pipe")
    print(read("pipe"))
    join(writer)


def executables():
    shutil.copy(shutil.which("cat"), "cat")
    with open("cat", "r+"):
        print(attempt(subprocess.run, ["./cat", "/dev/null"]))
    with subprocess.Popen(["./cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        print(attempt(open, "cat", "w"), attempt(os.truncate, "cat", 0))
        shutil.copy(shutil.which("true"), "new")
        os.replace("new", "cat")
        print(running.communicate(b"still running"))
    print(subprocess.run(["./cat"]).returncode)


def tmpfile():
    here = os.open(".", os.O_RDONLY)
    write("target", "old")
    for mode in 0o644, 0o400, 0o000:
        fd = os.open(".", os.O_TMPFILE | os.O_RDWR, mode)
        os.write(fd, b"before its name, ")
        print(os.fstat(fd).st_nlink, sorted(os.listdir()))
        os.link(f"/proc/self/fd/{fd}", "named", dst_dir_fd=here)
        os.write(fd, b"and after")
        os.replace("named", "target")
        print(os.fstat(fd).st_nlink, os.pread(fd, 100, 0), os.stat("target").st_ino == os.fstat(fd).st_ino)
        os.fchmod(fd, 0o644)
        os.close(fd)


def replace():
    done, signal = os.pipe()

    def reader():
        while not select.select([done], [], [], 0)[0]:
            text = read("config")
            assert len(text) == 5000 and text == text[:5] * 1000, (len(text), text[:20])
            assert os.stat("config").st_size == 5000

    def writer(name):
        for i in range(250):
            write(name, f"{i:05}" * 1000)
            os.replace(name, "config")

    write("config", "start" * 1000)
    readers = [spawn(reader) for _ in range(2)]
    try:
        join(spawn(writer, "a"), spawn(writer, "b"))
    finally:
        os.write(signal, b"x")
    join(*readers)


def sharing():
    def append(name):
        fd = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        for i in range(300):
            os.write(fd, f"{name} {i}\n".encode())

    def store():
        with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
            pages[5000:5005] = b"child"

    join(*[spawn(append, name) for name in "abc"])
    assert len(set(read("log").splitlines())) == 900
    write("mapped", "." * 10000)
    with open("mapped", "r+b", buffering=0) as file, mmap.mmap(file.fileno(), 0) as pages:
        join(spawn(store))
        os.pwrite(file.fileno(), b"write", 10)
        pages[20:25] = b"store"
        print(pages[:30], pages[5000:5005], read("mapped")[:30])
        os.link("mapped", "stays")
        os.unlink("mapped")
        pages[30:34] = b"late"
    print(read("stays")[:40])


def listings():
    os.mkdir("many")
    names = {f"{i:040}" for i in range(700)}
    for name in names:
        write("many/" + name, "")
    seen = []
    for entry in os.scandir("many"):
        assert entry.inode() == os.lstat(entry.path).st_ino
        seen.append(entry.name)
        os.unlink(entry.path)
    assert sorted(seen) == sorted(names)
    os.rmdir("many")


def inotify(mask):
    libc = ctypes.CDLL(None)
    fd = libc.inotify_init()
    assert libc.inotify_add_watch(fd, b".", mask) >= 0

    def drain():
        while select.select([fd], [], [], 0)[0]:
            data = os.read(fd, 65536)
            while data:
                _, kind, _, size = struct.unpack_from("iIII", data)
                yield kind, data[16 : 16 + size].rstrip(b"\0").decode()
                data = data[16 + size :]

    return drain


def events():
    drain = inotify(0xFFF)
    for call, *args in [
        (write, "a", "one"), (write, "a", "two"), (read, "a"), (os.chmod, "a", 0o600), (os.link, "a", "b"), (write, "c", "x"),
        (os.replace, "c", "a"), (os.unlink, "b"), (os.mkdir, "d"), (os.rmdir, "d"), (os.truncate, "a", 0), (os.unlink, "a"),
    ]:
        call(*args)
        print(call.__name__, list(drain()))


def watch():
    """Runs the command in the other arguments, and prints the names that it was seen to change."""
    modify, moved_to, create = 0x2, 0x80, 0x100
    drain = inotify(modify | moved_to | create)
    subprocess.run(sys.argv[2:], check=True, stdout=sys.stderr)
    print(*{name for _, name in drain()})


def descend():
    """Goes down to twice PATH_MAX, and stops at each depth."""
    for depth in range(42):
        name = f"{depth:02}".ljust(200, "d")
        if not os.path.isdir(name):
            os.mkdir(name)
        os.chdir(name)
        yield depth


def deep_make():
    for depth in descend():
        for name in "deleted", "overwritten", "moved", "replaced", "f" * 255:
            write(name, f"{name} at {depth}")
        os.symlink("moved", "link")
        os.mkdir("empty")


def deep_change():
    top, path = os.open(".", os.O_RDONLY), ""
    for depth in descend():
        os.unlink("deleted")
        write("overwritten", "new")
        os.replace("moved", "replaced")
        os.link("replaced", "twin")
        os.chmod("f" * 255, 0o600)
        os.rmdir("empty")
        write("made", "new")
        path += f"{depth:02}".ljust(200, "d") + "/"
        for length in 4095, 4096:
            if 0 < length - len(path) <= 255:
                name = path.ljust(length, "x")
                print(length, attempt(lambda: os.close(os.open(name, os.O_CREAT | os.O_WRONLY, dir_fd=top))))
    print(len(os.getcwd()))


def deep_list():
    for depth in descend():
        for name in sorted(os.listdir()):
            stat = os.lstat(name)
            print(depth, name[:12], len(name), oct(stat.st_mode), stat.st_nlink, os.path.isfile(name) and read(name)[-20:])


globals()[sys.argv[1]]()
