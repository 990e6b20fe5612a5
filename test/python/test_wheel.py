"""The wheel, built from the objects in build/, and installed where nothing else is."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy
import pytest
from programs import ROOT

pytestmark = pytest.mark.skipif(
    not (ROOT / "build/build.ninja").exists(), reason="no build folder to make a wheel from"
)


def run(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    settings = ("-Cbuild-dir=build", "-Ccmake.build-type=")  # The folder's own type stays.
    flags = ("--no-build-isolation", "--no-deps", "--no-index", *settings)
    run(sys.executable, "-m", "pip", "wheel", *flags, "-w", folder, ROOT)
    return next(folder.glob("bmm_jit-*.whl"))


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """A virtual environment with NumPy and the wheel."""
    home = tmp_path_factory.mktemp("home")
    venv.create(home)
    flags = ("--python", home / "bin/python", "install", "--no-deps", "--no-index")
    run(sys.executable, "-m", "pip", *flags, wheel)
    for part in Path(numpy.__file__).parents[1].glob("numpy*"):
        (next(home.glob("lib/*/site-packages")) / part.name).symlink_to(part)
    return home


def test_its_size_and_contents(wheel):
    assert wheel.stat().st_size <= 45e6
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = ROOT.glob("python/bmm_jit/**/*.py")
    assert names >= {str(path.relative_to(ROOT / "python")) for path in sources}
    assert names >= {"bmm_jit/py.typed", "bmm_jit/_native.pyi"}
    assert all(name.startswith("bmm_jit") for name in names)


def test_it_neither_needs_nor_exports_llvm(home):
    libraries = list(home.glob("lib/*/site-packages/bmm_jit/*.so*"))
    assert len(libraries) == 2
    for library in libraries:
        needed = run("ldd", library)
        assert not any(x in needed for x in ("libLLVM", "libMLIR", "libcu", str(ROOT / "build")))
        exported = run("nm", "--dynamic", "--defined-only", library).lower()
        assert "llvm" not in exported
        assert "mlir" not in exported


def test_it_compiles_and_runs_with_only_its_own_path(home):
    (home / "layer.mlir").write_text((ROOT / "examples/layer.mlir").read_text())
    where = {"cwd": home, "env": {"PATH": str(home / "bin"), "HOME": str(home)}}
    assert "bmm.fused" in run("bmm-opt", "layer.mlir", "--bmm-fuse", **where)
    assert "matches the interpreter" in run("bmm-run", "layer.mlir", "--check", **where)
    run("bmm-run", "layer.mlir", "--target=cpu,sm_90a", "--emit=artifact", "-o", "aot", **where)
    assert "not installed" in run("python", "-m", "bmm_jit", **where)
    job = """if True:
        import importlib.metadata, numpy, bmm_jit
        x, w, bias = numpy.ones((3, 256), "f2"), numpy.ones((256, 128), "f2"), numpy.ones(128, "f4")
        for program in bmm_jit.compile(open("layer.mlir").read()), bmm_jit.load("aot"):
            print(*set(program(x, w, bias).flat))
        print(*importlib.metadata.entry_points(group="torch_dynamo_backends").names)"""
    assert run("python", "-c", job, **where).split()[:2] == ["257.0", "257.0"]
    assert "bmm" in run("python", "-c", job, **where).split()[2:]


def test_a_build_with_no_mlir_says_what_to_install(tmp_path):
    command = ("cmake", "-S", ROOT, "-B", tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "libmlir-22-dev" in done.stderr
