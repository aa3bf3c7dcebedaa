"""Circuits in the ISCAS `.bench` format."""

from __future__ import annotations

import re

from bayesuvius.errors import FormatError, ModelError
from bayesuvius.labels import suggestion
from bayesuvius.logic import Circuit, Gate
from bayesuvius.logic.gates import undefined

_NAME = r"[^\s(),=#\x00-\x1f]+"
_PORT = re.compile(rf"(input|output)\s*\(\s*({_NAME})\s*\)", re.IGNORECASE)
_GATE = re.compile(rf"({_NAME})\s*=\s*(\w+)\s*(?:\(\s*({_NAME}(?:\s*,\s*{_NAME})*)\s*\))?")
_WORDS = {"buffer": "BUFF", "true": "vdd", "false": "gnd"} | {
    kind: kind.upper() for kind in ("and", "or", "not", "xor", "nand", "nor", "xnor")
}
_KINDS = {word.lower(): kind for kind, word in _WORDS.items()} | {"buf": "buffer", "inv": "not"}


def read_bench(text: str, path: str) -> Circuit:
    """The combinational circuit in a `.bench` file."""
    inputs, gates = list[str](), list[Gate]()
    # The line of each definition, and of each output.
    defined, outputs = dict[str, int](), dict[str, int]()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (statement := line.partition("#")[0].strip()):
            continue
        if port := _PORT.fullmatch(statement):
            name = port[2]
            if port[1].lower() == "output":
                outputs.setdefault(name, number)
                continue
            inputs.append(name)
        else:
            try:
                gates.append(_gate(statement))
            except ModelError as error:
                raise FormatError(str(error), path, number) from None
            name = str(gates[-1].name)
        if (first := defined.setdefault(name, number)) != number:
            raise FormatError(f"{name!r} is defined twice, first on line {first}", path, number)
    for gate in gates:
        if unknown := [source for source in gate.inputs if source not in defined]:
            cause = str(undefined(unknown[0], gate.name, defined))
            raise FormatError(cause, path, defined[str(gate.name)])
    for name, number in outputs.items():
        if name not in defined:
            cause = f"the output {name!r} is not defined.{suggestion(name, defined)}"
            raise FormatError(cause, path, number)
    if not outputs:
        raise FormatError("the file declares no OUTPUT", path)
    try:
        return Circuit(inputs, gates, list(outputs))
    except ModelError as error:
        raise FormatError(str(error), path) from None


def _gate(statement: str) -> Gate:
    if not (match := _GATE.fullmatch(statement)):
        forms = "INPUT(name), OUTPUT(name) or name = GATE(inputs)"
        raise ModelError(f"a line must be {forms}, not {statement[:60]!r}")
    name, word, inputs = match.groups("")
    if word.lower() == "dff":
        raise ModelError(f"{name!r} is a flip-flop ({word}); only combinational circuits are read")
    if word.lower() not in _KINDS:
        raise ModelError(f"{name!r} is a {word}; the gates are {', '.join(_WORDS.values())}")
    return Gate(name, _KINDS[word.lower()], inputs.replace(",", " ").split())


def write_bench(circuit: Circuit) -> list[str]:
    """The lines of a file that reads back as the same circuit."""
    for name in circuit.signals:
        if not isinstance(name, str) or not re.fullmatch(_NAME, name) or not name.isprintable():
            raise ModelError(
                f"a .bench name is text with no spaces and none of (),=#; not {name!r}"
            )
    if not circuit.outputs:
        raise ModelError("a .bench file needs at least one output")
    lines = [f"INPUT({name})" for name in circuit.inputs]
    lines += [*(f"OUTPUT({name})" for name in circuit.outputs), ""]
    for gate in circuit.gates:
        if not isinstance(gate, Gate) or gate.kind not in _WORDS:
            raise ModelError(f"the .bench format has no gate like that of {gate.outputs[0]!r}")
        inputs = f"({', '.join(map(str, gate.inputs))})" if gate.inputs else ""
        lines.append(f"{gate.name} = {_WORDS[gate.kind]}{inputs}")
    return lines
