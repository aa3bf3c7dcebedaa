import math

import numpy as np
import pytest

import bayesuvius as bv
from bayesuvius._core import read_xml
from bayesuvius.io.mef import read_mef, write_mef
from bayesuvius.logic import BDD
from bayesuvius.reliability import Exponential, FaultTree, Weibull
from gate_oracle import random_gates

TEXT = """<?xml version="1.0"?>
<opsa-mef>
<define-fault-tree name="cooling">
<define-gate name="top"><label>No flow &amp; no alarm</label>
<or><gate name="pumps"/><and><house-event name="on"/><not><event name="valve"/></not></and></or>
</define-gate>
<define-gate name="pumps">
<atleast min="2"><basic-event name="a"/><basic-event name="b"/><event name="train.c"/></atleast>
</define-gate>
<define-house-event name="on"><constant value="true"/></define-house-event>
</define-fault-tree>
<define-fault-tree name="train">
<define-basic-event name="c" role="private">
<exponential><parameter name="rate"/><int value="100"/></exponential></define-basic-event>
</define-fault-tree>
<model-data>
<define-parameter name="rate" unit="hours-1"><mul><float value="1e-3"/><int value="2"/></mul>
</define-parameter>
<define-basic-event name="valve"><float value="0.25"/></define-basic-event>
<define-basic-event name="a">
<exponential><parameter name="rate"/><system-mission-time/></exponential></define-basic-event>
<define-basic-event name="b"><Weibull><float value="50"/><float value="2"/><float value="5"/>
<system-mission-time/></Weibull></define-basic-event>
</model-data>
</opsa-mef>
"""


def read(text):
    return read_mef(read_xml(text, "cooling.xml"))


def test_a_file_is_read(tmp_path):
    (tmp_path / "cooling.xml").write_text(TEXT)
    tree = bv.load(tmp_path / "cooling.xml")
    assert tree.to_bdd() == BDD.parse("atleast(2, a, b, c) | ~valve")
    assert tree.events == {
        "c": pytest.approx(1 - math.exp(-0.2)),
        "valve": 0.25,
        "a": Exponential(0.002),
        "b": Weibull(shape=2, scale=50, delay=5),
    }
    assert read("\n" + TEXT.replace("\n", "\r\n  ").replace("<or>", "<or><!-- note -->")) == tree


def test_a_model_in_several_files(tmp_path):
    gates, data = TEXT.split("<model-data>")
    (tmp_path / "gates.xml").write_text(gates + "</opsa-mef>")
    (tmp_path / "data.xml").write_text("<opsa-mef><model-data>" + data)
    assert bv.io.load_fault_tree(tmp_path / "gates.xml", tmp_path / "data.xml") == read(TEXT)


def test_a_private_name_is_kept_apart_from_a_public_one():
    tree = read(TEXT.replace('"valve"', '"c"'))
    assert tree.to_bdd() == BDD.parse("atleast(2, a, b, train.c) | ~c")


@pytest.mark.parametrize("seed", range(6))
def test_what_is_written_reads_back(seed):
    rng = np.random.default_rng(seed)
    events = {"a": rng.random(), "Île": Exponential(1e-7), "c-2": Weibull(shape=1.5, scale=3)}
    kinds = ("and", "or", "not", "xor", "nand", "nor", "atleast", "buffer")
    gates = random_gates(rng, [*events, "on"], 12, kinds)
    tree = FaultTree(gates, events, house_events={"on": seed % 2}, top=None if seed < 2 else "g7")
    assert read("\n".join(write_mef(tree))) == tree


def test_formulas_and_constants_read_back():
    tree = FaultTree({"top": "(a <-> b) & 1 | ~(a -> 0)"}, {"a": 0.1, "b": 0.2})
    assert read("\n".join(write_mef(tree))) == tree


@pytest.mark.parametrize("name", ["a b", "<5", "1.0", 'a"', 3, "a.b", "a\n"])
def test_a_name_that_would_change_is_not_written(name):
    with pytest.raises(bv.ModelError, match="cannot hold the name"):
        write_mef(FaultTree([bv.logic.Gate("top", "not", [name])], {name: 0.5}))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ('"0.25"', '"1.25"', 19, "'valve' must be from 0 to 1"),
        ('"0.25"', '"0,25"', 19, "'0,25' in 'valve' is not a number"),
        ('<float value="0.25"/>', "", 19, "'valve' needs one value"),
        ('<float value="0.25"/>', "0.25", 19, "cannot hold the text '0.25'"),
        (
            '<float value="0.25"/>',
            "<lognormal-deviate/>",
            19,
            "<lognormal-deviate> is not supported",
        ),
        (
            '<event name="valve"/>',
            '<event name="vavle"/>',
            5,
            "'vavle', which is not defined.*'valve'",
        ),
        ('<event name="valve"/>', '<gate name="valve"/>', 5, "defined as a basic-event"),
        ('<event name="valve"/>', "<cardinality/>", 5, "<cardinality> is not supported"),
        ('"train.c"', '"c"', 8, "'c', which is not defined"),
        ('"train.c"', '"top"', None, "cycle: top -> pumps -> top"),
        ('min="2"', 'min="4"', 7, "'pumps' must be from 1 to 3"),
        ('min="2"', "", 8, "needs min="),
        ("<model-data>", '<define-CCF-group name="x"/><model-data>', 16, "<define-CCF-group>"),
        ('<define-basic-event name="b"', '<define-basic-event name="a"', 22, "first on line 20"),
        ('<int value="2"/>', '<parameter name="rate"/>', 17, "'rate' depends on itself"),
        ('<int value="2"/>', '<log><int value="0"/></log>', 17, "<log> in 'rate' has no value"),
        ('<int value="2"/>', '<int value="-2"/>', 13, "'c'.*rate must be"),
        ("<system-mission-time/></W", '<system-mission-time unit="years"/></W', 23, "'years'"),
        ("</or>", "</and>", 5, "expected `</or>`"),
        ("opsa-mef", "model", 2, "not <model>"),
        ("<opsa-mef>", '<!DOCTYPE x [<!ENTITY a "b">]><opsa-mef>', 2, "entity 'a' is refused"),
        ("<opsa-mef>", '<!DOCTYPE x [<!ENTITY a SYSTEM "a.xml">]><opsa-mef>', 2, "entity 'a'"),
        ("<opsa-mef>", '<!DOCTYPE x SYSTEM "x.dtd"><opsa-mef>&a;', 2, "entity 'a'"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, line, message):
    with pytest.raises(bv.FormatError, match=message) as caught:
        read(TEXT.replace(old, new))
    assert (caught.value.path, caught.value.line) == ("cooling.xml", line)


def test_any_depth_is_read_or_refused():
    event = '<event name="valve"/>'
    deep = read(TEXT.replace(event, "<not>" * 5000 + event + "</not>" * 5000))
    assert deep.probability(10) == pytest.approx(read(TEXT).probability(10))
    number = '<int value="2"/>'
    with pytest.raises(bv.FormatError, match="nested too deeply"):
        read(TEXT.replace(number, "<neg>" * 5000 + number + "</neg>" * 5000))
