"""Input past each limit in docs/files.md is refused by a process that could not hold it."""

import gzip
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import bayesuvius as bv

# The caps come after the imports, whose address space differs between machines.
CAPPED = """
import os, resource, sys
import pyarrow.dataset
import bayesuvius as bv, bayesuvius.data.table_files
from bayesuvius.cli import main

bv.configure(threads=1, memory_limit=float(sys.argv[1]))
if sys.argv[3].endswith(".parquet"):
    pyarrow.dataset.dataset(sys.argv[3]).count_rows()
with open("/proc/self/statm") as sizes:
    most = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (most, most))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
sys.exit(main(sys.argv[2:]))
"""
MEGABYTE_GZIPPED = gzip.compress(b" " * 2**20)
NAMES = [f"p{number}" for number in range(10_000)]
SCOPE = " ".join(map(str, range(65)))


def refusal(path, memory_limit=3e8):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on address space")
    command = {".csv": "learn", ".parquet": "learn", ".dag": "draw"}.get(path.suffix, "info")
    arguments = [sys.executable, "-c", CAPPED, str(memory_limit), command, path]
    ended = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 1, ended.stderr[-500:]
    [line] = ended.stderr.splitlines()
    assert line.startswith("bayesuvius: error: ")
    return line


def wide_bif(parents):
    names = NAMES[:parents]
    declared = [f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in [*names, "y"]]
    table = f"probability (y | {', '.join(names)}) {{ default 0.5, 0.5; }}"
    return "\n".join(["network n {}", *declared, table])


def wide_net():
    names = NAMES[:65]
    nodes = [f'node {name} {{ states = ("a"); }}' for name in names]
    roots = [f"potential ({name}) {{ data = (1); }}" for name in names[1:]]
    return "\n".join([*nodes, *roots, f"potential (p0 | {' '.join(names[1:])}) {{ data = (1); }}"])


def nested_value(depth):
    value = "<abs>" * depth + '<float value="0.5"/>' + "</abs>" * depth
    return (
        '<opsa-mef><define-gate name="top"><basic-event name="a"/></define-gate>'
        f'<define-basic-event name="a">{value}</define-basic-event></opsa-mef>'
    )


def equation(right):
    node = f'<equation id="x"><definition>x={right}</definition></equation>'
    return f"<smile><nodes>{node}</nodes></smile>"


CASES = {
    "table.bif": (lambda: wide_bif(40), "the table of 'y' needs at least"),
    "table.uai": (lambda: "MARKOV 2 100000 100000 1 2 0 1 10000000000", "table 0 needs at least"),
    "axes.uai": (lambda: f"MARKOV 65 {'1 ' * 65} 1 65 {SCOPE} 1 1", "more than 64 variables"),
    "axes.net": (wide_net, "more than 64 variables"),
    "states.uai": (lambda: "MARKOV 1 10000000000 0", "variable 0 needs at least"),
    "tags.xml": (lambda: f"<BIF>{'<a/>' * 5_000_000}</BIF>", "its elements needs at least"),
    "entity.xml": (lambda: '<!DOCTYPE BIF [<!ENTITY a "b">]><BIF/>', "entity 'a' is refused"),
    "deep.xml": (lambda: nested_value(100_000), "nested too deeply"),
    "digits.xdsl": (lambda: equation("1" * 200_000 + "?"), "only linear equations"),
    "values.json": (lambda: "[" + "[]," * 8_000_000 + "0]", "its values needs at least"),
    "deep.json": (lambda: "[" * 1_000_000, "nested too deeply"),
    "cells.csv": (lambda: ",".join(NAMES) + "\n" + "1\n" * 100_000, "its table needs at least"),
    "deep.dag": (lambda: "{" * 100_000, "more than 100 deep"),
    "edges.dag": (lambda: "{{{0}}} -> {{{0}}}".format(" ".join(NAMES)), "text needs at least"),
    "open.dag": (lambda: "/* " * 200_000, "expected a node's name"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_short_file_cannot_ask_for_much(tmp_path, name):
    make, cause = CASES[name]
    (path := tmp_path / name).write_text(make())
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("memory_limit", "cause"), [(1e12, "limit of 1,073,741,824 bytes"), (3e8, "its text needs")]
)
def test_the_size_of_a_file_and_of_what_it_unzips_to(tmp_path, memory_limit, cause):
    with open(plain := tmp_path / "plain.bif", "wb") as file:
        file.truncate(2**30 + 1 if memory_limit > 1e9 else 2**29)
    assert cause in refusal(plain, memory_limit)
    (zipped := tmp_path / "zipped.bif.gz").write_bytes(MEGABYTE_GZIPPED * 5000)
    assert cause in refusal(zipped, memory_limit)


def test_the_size_of_a_parquet_table(tmp_path):
    part = pa.table({"a": np.zeros(10**6)})
    with parquet.ParquetWriter(path := tmp_path / "rows.parquet", part.schema) as writer:
        for _ in range(60):
            writer.write_table(part)
    assert "its table needs at least" in refusal(path)


def test_what_is_within_the_limits_is_read(tmp_path, monkeypatch):
    (path := tmp_path / "deep.xml").write_text(nested_value(101))
    assert bv.load(path).probability() == 0.5
    monkeypatch.setattr("bayesuvius.io.text._CHUNK", 3)
    bv.examples.asia().save(path := tmp_path / "long.bif.gz")
    assert bv.load(path, encoding="utf-8-sig") == bv.examples.asia()


def test_a_model_that_is_nested_too_deeply_is_not_written(tmp_path):
    arrangement = "a"
    for _ in range(2000):
        arrangement = bv.reliability.Series(arrangement, "b")
    diagram = bv.reliability.BlockDiagram(arrangement, failure={"a": 0.1, "b": 0.1})
    with pytest.raises(bv.FormatError, match="nested too deeply"):
        diagram.save(tmp_path / "deep.json")
    assert not list(tmp_path.iterdir())
