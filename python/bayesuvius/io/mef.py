"""Fault trees in the Open-PSA Model Exchange Format."""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NoReturn

import numpy as np

from bayesuvius._core import Element
from bayesuvius.errors import FormatError, ModelError
from bayesuvius.labels import Name, suggestion
from bayesuvius.logic.gates import Gate, Namer, unused
from bayesuvius.reliability import Exponential, FaultTree, Weibull
from bayesuvius.reliability.lifetimes import Failure, Lifetimes, read_failure

_EVENTS = ("gate", "basic-event", "house-event")
_DEFINITIONS = {f"define-{kind}": kind for kind in (*_EVENTS, "parameter")}
_CONTAINERS = ("define-fault-tree", "define-component")
_REMARKS = ("label", "attributes")
_CONNECTIVES = ("and", "or", "not", "xor", "nand", "nor", "atleast", "iff")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TIME_UNITS = {
    "hours": "hours",
    "hours-1": "hours",
    "years": "years",
    "years-1": "years",
    "fit": "fit",
}
_FOLDS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "min": min,
    "max": max,
}
_FUNCTIONS: dict[str, tuple[int, Callable[..., float]]] = {
    "pi": (0, lambda: math.pi),
    "neg": (1, operator.neg),
    "abs": (1, abs),
    "exp": (1, math.exp),
    "log": (1, math.log),
    "log10": (1, math.log10),
    "sqrt": (1, math.sqrt),
    "pow": (2, math.pow),
}
_LAWS = {"exponential": 2, "Weibull": 4}
_IDENTIFIER = re.compile(r"[^\W\d]\w*(-\w+)*")
# The attribute of a fault tree that names its top event, where the gates alone do not.
_TOP = "top-event"


@dataclass(slots=True)
class _Definition:
    kind: str
    # A private one is named by its path, if its own name is not unique.
    name: str
    scope: str
    element: Element


def read_mef(*roots: Element) -> FaultTree:
    """The fault tree under the `<opsa-mef>` elements of one or more files."""
    for root in roots:
        if root.tag != "opsa-mef":
            root.fail(f"an Open-PSA file starts with <opsa-mef>, not <{root.tag}>")
    try:
        return _Reader(roots).tree()
    except RecursionError:
        raise FormatError("a value or a component is nested too deeply", roots[0].path) from None
    except ModelError as error:
        raise FormatError(str(error), roots[0].path) from None


def _refuse(element: Element, place: str) -> NoReturn:
    element.fail(f"<{element.tag}> is not supported {place}")


def _contents(element: Element) -> list[Element]:
    if element.text.strip():
        element.fail(f"<{element.tag}> cannot hold the text {element.text.strip()[:40]!r}")
    return [child for child in element.children if child.tag not in _REMARKS]


def _boolean(element: Element) -> bool:
    if element.tag != "constant":
        _refuse(element, "as the value of a house event")
    if (value := _BOOLEANS.get(element.attribute("value").lower())) is None:
        element.fail(f"a constant must be true or false, not {element.attribute('value')!r}")
    return value


class _Reader:
    def __init__(self, roots: Sequence[Element]) -> None:
        self._definitions: list[_Definition] = []
        # By whether it is a parameter, and its name or path.
        self._known: dict[tuple[bool, str], _Definition] = {}
        self._parameters: dict[str, Failure | None] = {}
        self._time_unit: str | None = None
        self._top: str | None = None
        for root in roots:
            self._collect(root, "", "public")
        events = [definition for definition in self._definitions if definition.kind != "parameter"]
        uses = Counter(event.element.attribute("name") for event in events)
        for event in events:
            if uses[name := event.element.attribute("name")] == 1:
                event.name = name
        self._new_name = Namer(event.name for event in events)

    def _collect(self, container: Element, scope: str, role: str) -> None:
        for element in _contents(container):
            if element.tag == "model-data":
                self._collect(element, "", "public")
                continue
            if element.tag not in _DEFINITIONS and element.tag not in _CONTAINERS:
                _refuse(element, "in a model: only fault trees and their data are")
            name, own_role = element.attribute("name"), element.attributes.get("role", role)
            path = f"{scope}.{name}" if scope else name
            if element.tag in _CONTAINERS:
                self._note_top(element)
                self._collect(element, path, own_role)
                continue
            kind = _DEFINITIONS[element.tag]
            definition = _Definition(kind, path if own_role == "private" else name, scope, element)
            for key in (definition.name, path):
                first = self._known.setdefault((kind == "parameter", key), definition)
                if first is not definition:
                    place = f"line {first.element.line} of {first.element.path}"
                    element.fail(f"{name!r} is defined twice, first on {place}")
            self._definitions.append(definition)

    def _note_top(self, container: Element) -> None:
        for remarks in container.children:
            for remark in remarks.children if remarks.tag == "attributes" else ():
                if remark.attributes.get("name") == _TOP:
                    self._top = remark.attribute("value")

    def _find(self, reference: Element, user: _Definition) -> _Definition:
        name, is_parameter = reference.attribute("name"), reference.tag == "parameter"
        kind = (
            reference.attributes.get("type", "event") if reference.tag == "event" else reference.tag
        )
        local = self._known.get((is_parameter, f"{user.scope}.{name}"))
        if (found := local or self._known.get((is_parameter, name))) is None:
            hint = suggestion(name, (d.name for d in self._definitions if d is not user))
            reference.fail(f"{user.name!r} uses the {kind} {name!r}, which is not defined.{hint}")
        if kind not in ("event", found.kind):
            reference.fail(f"{name!r} is used as a {kind}, and is defined as a {found.kind}")
        return found

    def tree(self) -> FaultTree:
        gates: list[Gate] = []
        events, house_events = dict[Name, Failure](), dict[Name, bool]()
        for definition in self._definitions:
            kind, name, element = definition.kind, definition.name, definition.element
            try:
                if kind == "gate":
                    gates += self._gates(definition)
                elif kind == "basic-event":
                    events[name] = read_failure(self._value(_body(definition), definition), name)
                elif kind == "house-event":
                    house_events[name] = bool(_contents(element)) and _boolean(_body(definition))
                else:
                    self._parameter(definition)
            except ModelError as error:
                element.fail(str(error) if repr(name) in str(error) else f"in {name!r}, {error}")
        return FaultTree(gates, events, house_events=house_events, top=self._top)

    def _gates(self, definition: _Definition) -> list[Gate]:
        """The gate, and one more for each formula nested in it."""
        gates, waiting = [], [(definition.name, _body(definition))]
        for name, formula in waiting:
            kind, k, inputs = formula.tag, None, []
            if kind in _EVENTS or kind == "event":
                kind, inputs = "buffer", [self._find(formula, definition).name]
            elif kind == "constant":
                kind = str(_boolean(formula))
            elif kind not in _CONNECTIVES:
                _refuse(formula, f"in the formula of {definition.name!r}")
            for part in _contents(formula):
                if part.tag in _EVENTS or part.tag == "event":
                    inputs.append(self._find(part, definition).name)
                else:
                    inputs.append(self._new_name(definition.name))
                    waiting.append((inputs[-1], part))
            if kind == "atleast":
                if not (least := formula.attribute("min")).isdecimal() or len(least) > 9:
                    formula.fail(f"min= in {definition.name!r} must be a count, not {least!r}")
                k = int(least)
            elif kind == "iff":
                # A chain of equivalences holds when an even number of its parts are false.
                kind = "xor" if len(inputs) % 2 else "xnor"
            gates.append(Gate(name, kind, inputs, k=k))
        return gates

    def _parameter(self, definition: _Definition) -> Failure:
        if definition.name not in self._parameters:
            self._note_unit(definition.element)
            self._parameters[definition.name] = None
            self._parameters[definition.name] = self._value(_body(definition), definition)
        if (value := self._parameters[definition.name]) is None:
            definition.element.fail(f"the parameter {definition.name!r} depends on itself")
        return value

    def _note_unit(self, element: Element) -> None:
        if unit := _TIME_UNITS.get(element.attributes.get("unit", "")):
            self._time_unit = self._time_unit or unit
            if unit == "fit" or unit != self._time_unit:
                element.fail(
                    f"the unit {element.attributes['unit']!r} is not converted: "
                    "give every rate and time in hours, or every one in years"
                )

    def _value(self, expression: Element, user: _Definition) -> Failure:
        """A number, or a lifetime if it is a law at the system's mission time."""
        tag, parts = expression.tag, _contents(expression)
        self._note_unit(expression)
        if tag == "parameter":
            return self._parameter(self._find(expression, user))
        if tag in ("float", "int"):
            text = expression.attribute("value")
            try:
                return float(text)
            except ValueError:
                expression.fail(f"the value {text!r} in {user.name!r} is not a number")
        if tag in _FOLDS:
            count = len(parts) or 1
        elif (count := _FUNCTIONS[tag][0] if tag in _FUNCTIONS else _LAWS.get(tag, -1)) < 0:
            _refuse(expression, f"here, in the value of {user.name!r}")
        if len(parts) != count:
            expression.fail(f"<{tag}> in {user.name!r} needs {count} values, not {len(parts)}")
        if tag in _LAWS:
            return self._law(tag, parts, user)
        values = [self._number(part, user) for part in parts]
        try:
            return reduce(_FOLDS[tag], values) if tag in _FOLDS else _FUNCTIONS[tag][1](*values)
        except (ValueError, ArithmeticError):
            expression.fail(f"<{tag}> in {user.name!r} has no value at {values}")

    def _number(self, expression: Element, user: _Definition) -> float:
        if not isinstance(value := self._value(expression, user), float):
            expression.fail(f"arithmetic on a lifetime is not supported, in {user.name!r}")
        return value

    def _law(self, tag: str, parts: list[Element], user: _Definition) -> Failure:
        *values, when = parts
        first, *others = [self._number(part, user) for part in values]
        law = (
            Weibull(scale=first, shape=others[0], delay=others[1]) if others else Exponential(first)
        )
        if when.tag == "system-mission-time":
            self._note_unit(when)
            return law
        if not (time := self._number(when, user)) >= 0:
            when.fail(f"the time of <{tag}> in {user.name!r} must be from 0 up, not {time}")
        return float(Lifetimes({user.name: law}).weights(np.array([time]))[0, 0, 1])


def _body(definition: _Definition) -> Element:
    if len(parts := _contents(definition.element)) != 1:
        noun = "formula" if definition.kind == "gate" else "value"
        definition.element.fail(f"{definition.name!r} needs one {noun}, and has {len(parts)}")
    return parts[0]


def write_mef(tree: FaultTree) -> list[str]:
    """The lines of a file that reads back as the same tree."""
    kinds: dict[Name, str] = {gate.name: "gate" for gate in tree.gates}
    kinds |= dict.fromkeys(tree.events, "basic-event") | dict.fromkeys(
        tree.house_events, "house-event"
    )
    for name in kinds:
        if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
            raise ModelError(
                f"Open-PSA cannot hold the name {name!r}: a name starts with a letter or _, "
                "and goes on with those, digits and single hyphens"
            )
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<opsa-mef>"]
    lines.append(f'  <define-fault-tree name="{tree.top or "system"}-tree">')
    if tree.top is not None and unused(tree.gates) != (tree.top,):
        lines.append(f'    <attributes><attribute name="{_TOP}" value="{tree.top}"/></attributes>')
    for gate in tree.gates:
        formula = _formula(gate, [f'<{kinds[name]} name="{name}"/>' for name in gate.inputs])
        lines += [f'    <define-gate name="{gate.name}">', f"      {formula}", "    </define-gate>"]
    lines += ["  </define-fault-tree>", "  <model-data>"]
    values = {name: _expression(failure) for name, failure in tree.events.items()}
    values |= {
        name: f'<constant value="{str(on).lower()}"/>' for name, on in tree.house_events.items()
    }
    for name, value in values.items():
        lines.append(f'    <define-{kinds[name]} name="{name}">{value}</define-{kinds[name]}>')
    return [*lines, "  </model-data>", "</opsa-mef>"]


def _formula(gate: Gate, references: list[str]) -> str:
    if not references:
        return f'<constant value="{gate.kind}"/>'
    if gate.kind == "buffer":
        return references[0]
    if gate.kind == "xnor" and len(references) % 2:
        raise ModelError(f"Open-PSA has no gate like {gate.name!r}; write it as the not of a xor")
    tag, least = "iff" if gate.kind == "xnor" else gate.kind, f' min="{gate.k}"' * bool(gate.k)
    return "\n        ".join([f"<{tag}{least}>", *references]) + f"\n      </{tag}>"


def _expression(failure: Failure) -> str:
    if isinstance(failure, Exponential):
        tag, numbers = "exponential", [failure.rate]
    elif isinstance(failure, Weibull):
        tag, numbers = "Weibull", [failure.scale, failure.shape, failure.delay]
    else:
        return f'<float value="{failure!r}"/>'
    return f"<{tag}>{''.join(map(_expression, numbers))}<system-mission-time/></{tag}>"
