"""Run a Markdown page's Python blocks and gmembed commands, in order, in the current folder."""

import re
import shlex
import sys
from pathlib import Path

from pyg_gmembed.cli import main


def run_page(page):
    """Returns how many programs and commands it ran."""
    namespace, count = {"__name__": "page"}, 0
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            count += 1
        for command in re.findall(r"(?m)(?:^|&& )gmembed (.*)", code if language == "sh" else ""):
            assert main(shlex.split(command, comments=True)) == 0, command
            count += 1
    return count


if __name__ == "__main__":
    assert run_page(Path(sys.argv[1]))
