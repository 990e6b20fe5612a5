"""The disk cache under damage, races, hostile folders and other builds."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from programs import product, run_tool

import bmm_jit

PRODUCT = product(torch.float32)

# Each size is a kernel of its own.
PRELUDE = f"""
import json, os, signal, numpy as np, bmm_jit

def multiply(n=3):
    ones = np.ones((64, n, n), np.float32)
    assert (bmm_jit.compile({PRODUCT!r})(ones, ones) == n).all()

def fork(function):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(function() or 0)
    return child

def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_job(body="multiply()", **keywords):
    """The kernels that a new process compiles for `body`, and the warnings that it prints."""
    script = f"{PRELUDE}{textwrap.dedent(body)}\nprint(json.dumps(bmm_jit.stats()))"
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["compiles"], re.findall("bmm-jit: (.*)", done.stderr)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


DAMAGE = {
    "empty": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1),
    "bit_flipped": flip_a_bit,
    "writable_by_others": lambda path: path.chmod(0o666),
    "pipe": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_broken_entry_is_a_miss_and_is_repaired(kind, folder):
    run_job()
    (entry,) = folder.glob("*.bmm")
    DAMAGE[kind](entry)
    assert [run_job(), run_job()] == [(1, []), (0, [])]


def test_sixteen_processes_on_a_cold_cache_compile_once(folder):
    body = """
    children = [fork(lambda: multiply() or bmm_jit.stats()["compiles"]) for _ in range(16)]
    assert sorted(map(wait, children)) == [0] * 15 + [1]
    """
    assert run_job(body) == (0, [])


def test_a_writer_that_is_killed_midway_leaves_no_entry_and_no_lock(folder):
    body = """
    import resource

    def die_while_writing():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        multiply()

    assert wait(fork(die_while_writing)) == -signal.SIGXFSZ
    """
    run_job(body)
    assert [x.stat().st_size for x in folder.glob("*.bmm*")] == [100]
    assert [run_job(), run_job()] == [(1, []), (0, [])]


def test_a_child_that_is_forked_during_a_compile_can_compile(folder):
    body = """
    import threading, time
    for n in (2, 3, 4, 5):
        (other := threading.Thread(target=multiply, args=[n])).start()
        time.sleep(0.005 * n)
        assert wait(fork(lambda: multiply(n))) == 0
        other.join()
    """
    run_job(body)


TWO_KERNELS_TWICE = "multiply(2), multiply(3), multiply(2), multiply(3)\n"


def check_one_warning(cause, before=""):
    compiles, warnings = run_job(before + TWO_KERNELS_TWICE)
    assert (compiles, len(warnings)) == (2, 1), warnings
    assert cause in warnings[0]
    assert "kernels are kept in memory only" in warnings[0]


def test_a_full_disk_gets_one_warning(folder):
    check_one_warning("too large", "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (99, 99))\n")
    assert [x.name for x in folder.iterdir()] == ["lock"]


def test_a_read_only_folder_gets_one_warning(monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", "/proc/sys")  # Not even root can write there.
    check_one_warning("'/proc/sys'")


def test_a_file_in_the_folders_place_gets_one_warning(folder):
    folder.write_text("mine")
    check_one_warning("not a folder")
    assert folder.read_text() == "mine"


def test_a_folder_that_others_can_write_to_gets_one_warning(folder):
    run_job(TWO_KERNELS_TWICE)
    folder.chmod(0o1777)
    check_one_warning("other users can write to it")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize(("user", "group", "mode"), [(4321, 0, 0o755), (0, 4321, 0o770)])
def test_another_users_or_a_shared_groups_folder_is_not_trusted(folder, user, group, mode):
    folder.mkdir()
    folder.chmod(mode)
    os.chown(folder, user, group)
    check_one_warning("other users can write to it", f"os.setegid({group})\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_user_with_no_home_gets_one_warning(monkeypatch):
    for name in ("BMM_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    check_one_warning("no home folder", "os.setuid(4321)\n")


def test_the_default_folder_is_private_under_any_umask(tmp_path, monkeypatch):
    monkeypatch.delenv("BMM_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [run_job(umask=0), run_job(umask=0)] == [(1, []), (0, [])]
    assert (tmp_path / ".cache/bmm-jit").stat().st_mode & 0o777 == 0o700


def test_no_file_of_the_cache_is_mapped_so_noexec_does_not_matter(folder):
    run_job()
    body = f"multiply(); assert {str(folder)!r} not in open('/proc/self/maps').read()"
    assert run_job(body) == (0, [])


def test_another_build_misses(folder, tmp_path, monkeypatch):
    run_job()
    library = re.search(r"/\S*/libbmm\.so\.1$", Path("/proc/self/maps").read_text(), re.M)[0]
    with Path(shutil.copy(library, tmp_path)).open("r+b") as copy:
        note = b"\x14\0\0\0\x03\0\0\0GNU\0"  # The header of a build ID of 20 bytes.
        copy.seek(copy.read().index(note) + len(note))
        copy.write(bytes(20))
    monkeypatch.setenv("LD_PRELOAD", copy.name)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path(library).parent}.libs")  # A wheel's libzstd.
    assert [run_job(), run_job()] == [(1, []), (0, [])]


def test_names_never_become_paths_or_code(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path / "dump"))
    text = PRODUCT.replace("@main", '@"../../evil; }"').replace("%c", "%evil")
    text = text.replace("\n      return", ' loc("../evil")\n      return')
    done = run_tool(
        "bmm-run", "-", "--target=cpu,sm_90a", "--emit=artifact", "-o=a", input=text, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a", "cache", "dump"]
    assert not list(tmp_path.rglob("*evil*"))
    code = [*folder.glob("*.bmm"), *tmp_path.glob("dump/*.ptx"), *tmp_path.glob("dump/*.ll")]
    assert len(code) >= 5
    assert not any(b"evil" in x.read_bytes() for x in code)


def test_a_location_does_not_open_its_file(tmp_path):
    (tmp_path / "notes.txt").write_text("private words\n")
    text = PRODUCT.replace("?x?x?", "2x3x4")
    text = text.replace("\n      return", f' loc("{tmp_path}/notes.txt":1:1)\n      return')
    with pytest.raises(bmm_jit.CompileError, match=r"notes\.txt:1:1.*K mismatch") as caught:
        bmm_jit.compile(text)
    assert "private" not in str(caught.value)
