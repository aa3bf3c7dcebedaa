"""Where a file can be written, and what it outlasts."""

import os

import pytest

import bayesuvius as bv


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no paths here")
def test_a_pipe_is_written_to():
    reader, writer = os.pipe()
    bv.examples.asia().save(f"/dev/fd/{writer}", format="bif")
    os.close(writer)
    assert bv.load(f"/dev/fd/{reader}", format="bif") == bv.examples.asia()
    os.close(reader)


def test_a_read_only_file_is_kept(tmp_path, monkeypatch):
    (path := tmp_path / "net.json").write_text("mine")
    path.chmod(0o444)
    # The superuser may write to anything.
    monkeypatch.setattr(os, "access", lambda own, _: bool(os.stat(own).st_mode & 0o200))
    with pytest.raises(PermissionError, match="read-only"):
        bv.examples.asia().save(path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("extension", ["bif", "dsc", "net", "xml", "xdsl", "uai"])
@pytest.mark.parametrize("ending", [b"\r", b"\r\n"])
def test_labels_outlast_a_change_of_line_endings(tmp_path, extension, ending):
    net, path = bv.examples.monty_hall(), tmp_path / f"net.{extension}"
    net.save(path)
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    assert bv.load(path) == net
