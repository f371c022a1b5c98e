"""List the experiments, or run one: `python experiments [NAME ARGUMENTS...]`."""

import ast
import runpy
import sys
from pathlib import Path

SOURCES = {
    path: path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
}
SCRIPTS = {path.stem: path for path, text in SOURCES.items() if '__name__ == "__main__"' in text}
del SCRIPTS["dlib_peer"]  # It runs itself, to train in a process of its own.

if len(sys.argv) > 1 and sys.argv[1] in SCRIPTS:
    runpy.run_path(str(SCRIPTS[sys.argv.pop(1)]), run_name="__main__")
else:
    print(__doc__, "Most take the folder DATA that docs/benchmarks.md describes.\n", sep="\n")
    for name, path in SCRIPTS.items():
        print(f"  {name:16}", (ast.get_docstring(ast.parse(SOURCES[path])) or "").splitlines()[0])
    sys.exit(len(sys.argv) > 1 and sys.argv[1] not in ("-h", "--help"))
