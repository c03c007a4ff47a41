"""Regenerates the tables of the manual. Each stands between a comment with the command that prints it and <!-- end -->.

Usage: python -m benchmarks.manual [WORD...]    only the commands that hold one of these words
"""

import re
import shlex
import subprocess
import sys

from benchmarks.catalogue.sources import ROOT

TABLE = re.compile(r"<!-- python (-m benchmarks\..*?) -->\n.*?<!-- end -->", re.DOTALL)


def regenerate(table: re.Match[str]) -> str:
    command = table[1]
    if sys.argv[1:] and not any(word in command for word in sys.argv[1:]):
        return table[0]
    print(f"Running python {command}", file=sys.stderr)
    text = subprocess.check_output([sys.executable, *shlex.split(command)], cwd=ROOT, text=True)
    return f"<!-- python {command} -->\n\n{text.strip()}\n\n<!-- end -->"


def main() -> None:
    for page in sorted((ROOT / "docs").glob("*.md")):
        for table in TABLE.finditer(page.read_text()):
            text = regenerate(table)
            page.write_text(page.read_text().replace(table[0], text))


if __name__ == "__main__":
    main()
