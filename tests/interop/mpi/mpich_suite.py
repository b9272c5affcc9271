#!/usr/bin/python3
# SPDX-License-Identifier: BSD-2-Clause
"""Runs the pt2pt and rma folders of MPICH's test suite over libfabric's tcp provider, then over
dvlink. Each test that passes over tcp must pass over dvlink."""

import argparse
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDERS = ("pt2pt", "rma")
TCP_SECONDS = 20
DVLINK_SECONDS = 600  # a simulated NIC is far slower than loopback
# What the suite's configure script would find. The thread package 1 is none.
FEATURES = """STDC_HEADERS HAVE_STDINT_H HAVE_STDLIB_H HAVE_STRING_H HAVE_STDARG_H HAVE_UNISTD_H
HAVE_SYS_TIME_H HAVE_SYS_RESOURCE_H HAVE_USLEEP HAVE_STRDUP HAVE_LIMITS_H HAVE_MEMSET
HAVE_LONG_DOUBLE HAVE_LONG_LONG HAVE__BOOL HAVE_FLOAT__COMPLEX HAVE_DOUBLE__COMPLEX
HAVE_LONG_DOUBLE__COMPLEX HAVE_MPI_WIN_CREATE THREAD_PACKAGE_NAME""".split()


@dataclass(frozen=True)
class Test:
    program: str  # folder/name
    ranks: int
    arguments: tuple[str, ...]
    environment: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join((*self.environment, self.program, *self.arguments, f"x{self.ranks}"))


def listed_tests(source: Path, folder: str) -> Iterator[Test]:
    for line in (source / folder / "testlist.in").read_text().splitlines():
        words = line.split()
        # Left out: comments, known failures of MPICH, and tests that need gigabytes.
        if len(words) < 2 or not words[0][0].isalpha() or re.search("xfail=|mem=", line):
            continue
        yield Test(f"{folder}/{words[0]}", int(words[1]),
                   tuple(word[4:] for word in words if word.startswith("arg=")),
                   tuple(word[4:] for word in words if word.startswith("env=")))


def datatype_tests(source: Path) -> Iterator[Test]:
    """The suite would repeat these for each basic type; we take one, at each count."""
    for line in (source / "maint/dtp-test-config.txt").read_text().splitlines():
        if not line.startswith(FOLDERS) or "mem=" in line:
            continue
        program, _, counts, _, ranks, size = line.split(":")[:6]
        names = ("sendcnt", "recvcnt") if program.startswith("pt2pt") else ("count",)
        for count in counts.split():
            yield Test(program, int(ranks), (
                "-type=MPI_INT", *(f"-{name}={count}" for name in names), "-seed=1",
                f"-testsize={min(int(size), 8)}"))


class Builder:
    def __init__(self, source: Path, mpi: Path, work: Path) -> None:
        self.source, self.mpi, self.work = source, mpi, work
        self.library = work / "libmtest.so"
        if self.library.exists():
            return
        (work / "include").mkdir(exist_ok=True)
        for header in ("include/mpitestconf.h", "dtpoolsconf.h"):
            (work / header).write_text("".join(f"#define {name} 1\n" for name in FEATURES))
        helpers = [source / "util" / f"{name}.c"
                   for name in ("mtest", "mtest_common", "mtest_single", "mtestcheck", "dtypes")]
        self.compile(self.library, "-shared", "-fPIC", *helpers,
                     *(source / "dtpools/src").glob("*.c")).check_returncode()

    def compile(self, output: Path, *arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
        folders = (self.work / "include", self.source / "include",
                   self.source / "dtpools/include", self.mpi / "include")
        return subprocess.run(
            ["cc", "-w", "-O1", "-o", output, *(f"-I{folder}" for folder in folders), *arguments,
             self.mpi / "lib/libmpi.so", f"-Wl,-rpath,{self.mpi}/lib", "-lm"],
            stderr=subprocess.DEVNULL if output != self.library else None)

    def path_of(self, program: str) -> Path:
        return self.work / program.replace("/", "-")

    def build(self, program: str) -> None:
        """One that does not compile for this MPI then fails over tcp too."""
        folder, name = program.split("/")
        makefile = (self.source / folder / "Makefile.am").read_text()

        def variable(suffix: str) -> list[str]:
            found = re.search(rf"^{name}_{suffix}\s*=(.*)", makefile, re.MULTILINE)
            return [word for word in found[1].split() if word[0] != "$"] if found else []

        files = [self.source / folder / file for file in variable("SOURCES") or [f"{name}.c"]]
        if not self.path_of(program).exists():
            self.compile(self.path_of(program), *variable("CPPFLAGS"), *files, self.library)


def run(builder: Builder, test: Test, wrapper: list[str], seconds: int) -> str | None:
    """Returns None if it passes, and else what it printed."""
    command = [*wrapper, "env", *test.environment, str(HERE / "../../support/offline.sh"),
               str(HERE / "launch.sh"), str(builder.mpi), str(test.ranks),
               str(builder.path_of(test.program)), *test.arguments]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                               start_new_session=True)
        try:
            job.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            job.wait()
        output.seek(0)
        text = output.read()
    return None if not job.returncode and "No Errors" in text else f"{job.returncode}: {text}"


def passing_over_tcp(builder: Builder, tests: list[Test], pool: ThreadPoolExecutor) -> list[Test]:
    """The answers are kept, for the runs on other transports."""
    record = builder.work / "tcp.json"
    known: dict[str, bool] = json.loads(record.read_text()) if record.exists() else {}
    new = [test for test in tests if str(test) not in known]
    tcp = ["env", "FI_PROVIDER=tcp", "MPIR_CVAR_CH4_NETMOD=ofi", "OMPI_MCA_pml=cm",
           "OMPI_MCA_opal_common_ofi_provider_include=tcp"]
    list(pool.map(builder.build, {test.program for test in new}))
    for test, failure in zip(new, pool.map(lambda t: run(builder, t, tcp, TCP_SECONDS), new)):
        known[str(test)] = not failure
    record.write_text(json.dumps(known, indent=0))
    return [test for test in tests if known[str(test)]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth test only")
    parser.add_argument("source", type=Path, help="the suite, as fetch.sh leaves it")
    parser.add_argument("mpi", type=Path, help="the prefix of Open MPI or MPICH")
    parser.add_argument("work", type=Path, help="a folder for the programs")
    parser.add_argument("wrapper", nargs="+", help="what makes a job run over dvlink")
    given = parser.parse_args()

    tests = [test for folder in FOLDERS for test in listed_tests(given.source, folder)]
    tests = list(dict.fromkeys([*tests, *datatype_tests(given.source)]))[::given.every]
    given.work.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        with open(given.work / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            builder = Builder(given.source, given.mpi, given.work)
            wanted = passing_over_tcp(builder, tests, pool)
        failures = 0
        outcomes = pool.map(lambda t: run(builder, t, given.wrapper, DVLINK_SECONDS), wanted)
        for test, failure in zip(wanted, outcomes):
            if failure:
                print(f"FAILED: {test}, with status {failure[:2000]}", flush=True)
                failures += 1
    print(f"of {len(tests)} tests, {len(wanted)} pass over tcp, "
          f"and {len(wanted) - failures} of those over dvlink")
    return 1 if failures or len(wanted) < len(tests) / 2 else 0


if __name__ == "__main__":
    sys.exit(main())
