"""What work pays for running in a session's sandbox, without the gate and the draft."""

import shlex

from bench_sandbox import FILES, PYTHON
from measure import PROGRAMS, bench_user, ms, row, table

SOURCES = 40
SOURCE = """#include <stdio.h>
#include <stdlib.h>
int work{0}(int count) {{
    int sum = 0;
    for (int i = 0; i < count; i++) sum += printf("%d", rand() % (i + {0} + 1));
    return sum;
}}
"""
TESTS = """import pathlib, tempfile, unittest
class Suite(unittest.TestCase): pass
def check(self):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        file = pathlib.Path(folder, "numbers")
        file.write_text(" ".join(map(str, range(5000))))
        self.assertEqual(sum(map(int, file.read_text().split())), 12497500)
for number in range(300): setattr(Suite, f"test_{number}", check)
"""
# A title, a shell script, how many runs, and the pause before each in milliseconds.
WORK = [
    ("a command that does nothing", ":", 201, 20),
    (f"`make -j2`, {SOURCES} C files",
     "make -sBj2 CFLAGS='-O2 -pipe' " + " ".join(f"{n}.o" for n in range(SOURCES)), 9, 20),
    ("300 Python tests", f"{PYTHON} -m unittest -q suite 2> /dev/null", 9, 20),
    ("10,000 files written, read and removed",
     f"mkdir many; cd many; {PYTHON} -c {shlex.quote(FILES.format(10_000))}; rm -r ../many", 9, 20),
    ("500 programs started", "for _ in $(seq 500); do /bin/true; done", 9, 20),
]


def main() -> None:
    table("Work in a session's sandbox", "work", "no sandbox", "session", "ratio")
    with bench_user() as user:
        user.folder("home")
        user.folder("tmp")
        user.write("draft/suite.py", TESTS)
        for number in range(SOURCES):
            user.write(f"draft/{number}.c", SOURCE.format(number))
        for title, script, runs, pause in WORK:
            done = user.call([PROGRAMS / "bench_session", script, runs, pause], cwd=user.home,
                             check=True, timeout=600)
            outside, inside = map(float, done.stdout.split())
            row(title, ms(outside), ms(inside), f"{inside / outside:.2f}×")


if __name__ == "__main__":
    main()
