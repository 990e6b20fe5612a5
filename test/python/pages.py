"""Runs the examples of a Markdown page, in order: `python pages.py PAGE [--gpu]`.

    python    is executed, in one namespace for the page.
    console   runs each `$ command`, and compares what it prints. `...` matches any text.
    mlir      is verified by bmm-opt, if it holds a whole function.

Other blocks are not run. A comment on the line before a block changes that:

    <!-- gpu -->          it runs only with --gpu
    <!-- not run -->
    <!-- from PATH -->    it must be an excerpt of that file, which another test builds
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    line: int
    note: str
    language: str
    text: str


def read_examples(page):
    text = page.read_text()
    blocks = [Block(text.count("\n", 0, m.start(3)), *m.groups("")) for m in BLOCK.finditer(text)]
    return [
        block
        for block in blocks
        if block.note != "not run"
        and (
            block.note.startswith("from ")
            or block.language in ("python", "console")
            or (block.language == "mlir" and "func.func" in block.text)
        )
    ]


def matches(expected, output):
    """Whether they are alike but for white space, with any text for each `...`."""
    parts = [re.escape(" ".join(part.split())) for part in expected.split("...")]
    return re.fullmatch(".*?".join(parts), " ".join(output.split()))


def run_console(text):
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, expected = re.split(r"(?<!\\)\n", step, maxsplit=1)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}"],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        report = f"$ {command}\n{done.stdout}"
        assert matches(expected, done.stdout), report
        assert (done.returncode != 0) == ("error:" in expected), report


def run(page, gpu):
    namespace = {"__name__": "__main__"}
    for block in read_examples(page):
        print(f"{page}:{block.line}", file=sys.stderr)
        if block.note == "gpu" and not gpu:
            continue
        if block.note.startswith("from "):
            whole = (ROOT / block.note.removeprefix("from ")).read_text()
            assert " ".join(block.text.split()) in " ".join(whole.split()), block.text
        elif block.language == "python":
            exec(compile("\n" * block.line + block.text, page, "exec"), namespace)
        elif block.language == "console":
            run_console(block.text)
        else:
            subprocess.run(["bmm-opt", "-o", "/dev/null"], input=block.text, text=True, check=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]), "--gpu" in sys.argv)
