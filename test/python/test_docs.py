"""The examples of the README and the manual work. pages.py says how they are run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pages
import pytest
from pages import ROOT

import bmm_jit

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


def list_runs():
    for page in PAGES:
        examples = pages.read_examples(page)
        if examples:
            yield pytest.param(page, [], id=page.stem)
        if any(block.note == "gpu" for block in examples):
            yield pytest.param(page, ["--gpu"], id=f"{page.stem}-gpu", marks=pytest.mark.gpu)


def run_page(page, folder, *flags):
    (folder / "examples").symlink_to(ROOT / "examples")
    tools = [Path(bmm_jit.__file__).parents[2] / "bin", Path(sys.executable).parent]
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]]),
        "BMM_CACHE_DIR": str(folder / "cache"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    command = [sys.executable, pages.__file__, page, *flags]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(("page", "flags"), list(list_runs()))
def test_examples(page, flags, tmp_path):
    done = run_page(page, tmp_path, *flags)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "block",
    [
        "```python\nassert False\n```",
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ false\n```",
        "```mlir\nfunc.func @f( {\n```",
        "<!-- from examples/layer.mlir -->\n```c\nint main;\n```",
    ],
    ids=range(5),
)
def test_a_wrong_example_fails(block, tmp_path):
    (tmp_path / "page.md").write_text(block + "\n")
    assert run_page(tmp_path / "page.md", tmp_path).returncode != 0


@pytest.mark.skipif(not (ROOT / "CMakeLists.txt").exists(), reason="not a checkout")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
