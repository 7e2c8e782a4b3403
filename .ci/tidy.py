"""tidy.py CLANG_TIDY FILE... -- FLAG...: runs clang-tidy on every file, a folder's files together.

Most of clang-tidy's time goes into headers, which joined files share. Joining can only let files
pass: one with a finding, or with a private name that another has too, is checked again apart.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# What such a file does to its includes would not happen if another had included them first.
SETS_UP_INCLUDES = re.compile(r"^#\s*(define|undef)\b.*^#\s*include", re.MULTILINE | re.DOTALL)
USING = re.compile(r"^\s*(?:using [\w:]*::|namespace )(\w+)(?:;| =)", re.MULTILINE)


class Tidy:
    def __init__(self, program: str, flags: list[str]) -> None:
        self.command = [program, "--quiet", "--config-file=.clang-tidy"]
        self.flags = [*flags, "-ferror-limit=0"]

    def run(self, file: Path, folder: Path) -> str:
        """The findings, which are empty only for a clean file."""
        command = [*self.command, str(file), "--", *self.flags, f"-iquote{folder}"]
        done = subprocess.run(command, capture_output=True, text=True)
        return f"{done.stdout}{done.stderr}{file} is not clean\n" if done.returncode else ""

    def suspects(self, files: list[Path]) -> list[Path]:
        """The files that may be why the joined text is not clean."""
        # Text rather than #include, since some checks look only at the main file. An #undef makes
        # the check for duplicate includes start afresh.
        texts = [f"{file.read_text()}\n#undef CUGUARD_NEXT_FILE\n" for file in files]
        owners = [file for file, text in zip(files, texts) for _ in range(text.count("\n"))]
        with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
            joined.write("".join(texts))
            joined.flush()
            findings = self.run(Path(joined.name), files[0].parent)
        lines = re.findall(rf"^{re.escape(joined.name)}:(\d+):\d+: error", findings, re.MULTILINE)
        named = sorted({owners[int(line) - 1] for line in lines})
        return named or (files if findings else [])

    def check(self, files: list[Path]) -> str:
        if len(files) == 1:
            return self.run(files[0], files[0].parent)
        suspects = self.suspects(files)
        if not suspects:
            return ""
        if suspects == files:
            suspects = files[::2]
        return self.check([file for file in files if file not in suspects]) + self.check(suspects)


def stays_apart(file: Path) -> bool:
    text = file.read_text()
    # Another file's use would hide that such a name is unused.
    is_unused = any(len(re.findall(rf"\b{name}\b", text)) < 2 for name in USING.findall(text))
    return is_unused or file.name == "main.cpp" or bool(SETS_UP_INCLUDES.search(text))


def batches(files: list[Path]) -> list[list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[file if stays_apart(file) else file.parent].append(file)
    return sorted(groups.values(), key=len, reverse=True)


def main() -> int:
    dashes = sys.argv.index("--")
    tidy = Tidy(sys.argv[1], sys.argv[dashes + 1 :])
    files = [Path(name) for name in sys.argv[2:dashes]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(tidy.check, batches(files)))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
