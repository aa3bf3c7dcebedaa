"""Binary decision diagrams."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesuvius._core.logic import Diagram
from bayesuvius._runtime import require_memory
from bayesuvius.errors import ModelError
from bayesuvius.files import Saveable
from bayesuvius.labels import Name, Names, listing, several
from bayesuvius.logic.conversion import diagram_image
from bayesuvius.logic.counting import exact_count
from bayesuvius.logic.expression import Expression
from bayesuvius.logic.netlist import Netlist
from bayesuvius.logic.values import (
    by_name,
    for_each,
    read_bit,
    read_names,
    read_probabilities,
    read_truth_table,
)
from bayesuvius.network import BayesNet
from bayesuvius.options import whole

# What the core can do to a variable, other than move it to a level.
_FIXED, _EXISTS, _FOR_ALL = {False: -1, True: -2}, -3, -4
_OWNER = "the diagram"


class BDD(Saveable):
    """A Boolean function, as a reduced ordered binary decision diagram.

    Combine diagrams with `&`, `|`, `^` and `~`. They are equal when their functions are, whatever
    their orders. The constructor takes the properties of the same names; `parse`, `variable` and
    `from_table` are the usual ways to start.
    """

    __slots__ = ("_diagram", "_variables")
    _diagram: Diagram
    _variables: tuple[Name, ...]

    def __init__(self, variables: Names, nodes: Any, root: int) -> None:
        self._variables, diagram = read_names(variables, "the variables"), None
        try:
            given = np.asarray(nodes).reshape(len(nodes), 3)
            rows = given.astype(np.uint32, order="C")
            rows.setflags(write=False)
            if np.array_equal(given, rows):
                diagram = Diagram.from_nodes(rows, root, len(self._variables))
        except (TypeError, ValueError, OverflowError):
            pass
        if diagram is None:
            raise ModelError(
                "nodes must be rows of (level, low, high), numbered from 2, whose children come "
                "earlier and lie at deeper levels; and the root must be 0, 1 or one of them"
            )
        levels = len(self._variables)
        self._diagram = Diagram.combine(1, False, [(diagram, range(levels))], levels)

    @staticmethod
    def constant(value: bool) -> BDD:
        """The function that is always true, or always false."""
        return BDD([], [], int(read_bit(value, "the constant")))

    @staticmethod
    def variable(name: Name) -> BDD:
        """The function that is one variable."""
        return BDD([name], [(0, 0, 1)], 2)

    @staticmethod
    def parse(expression: str, *, order: Names = None, progress: bool = True) -> BDD:
        """The function of a text such as `"a & ~(b | c)"`.

        From the tightest, the operators are `~` (`not`), `&` (`and`), `^` (`xor`), `|` (`or`),
        `->` and `<->`. There are also `atleast(k, a, b, ...)`, `0`, `1`, and names in quotes.
        """
        parsed = Expression(expression, 0, count(1).__next__)
        netlist = Netlist(parsed.variables)
        return compiled(netlist, netlist.connect(parsed.gates)[0], order, progress=progress)

    @staticmethod
    def from_table(variables: Names, table: Any) -> BDD:
        """The function with this truth table: flat with the first variable slowest, or on axes."""
        names = read_names(variables, "the variables")
        values = read_truth_table(table, names, ["the function"], "the truth table")
        return _of(Diagram.from_truth_table(values), names)

    @staticmethod
    def all(operands: Iterable[BDD]) -> BDD:
        """The conjunction of many diagrams, which is faster than a loop of `&`."""
        given = list(operands)
        return _combined(len(given), given)

    @staticmethod
    def any(operands: Iterable[BDD]) -> BDD:
        """The disjunction of many diagrams."""
        return _combined(1, list(operands))

    @staticmethod
    def at_least(k: int, operands: Iterable[BDD]) -> BDD:
        """True when `k` or more of the diagrams are."""
        k = whole("k", k, 0)
        given = list(operands)
        return _combined(min(k, len(given) + 1), given)

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables in the diagram's order, from the root down."""
        return self._variables

    @property
    def support(self) -> tuple[Name, ...]:
        """The variables that the function depends on."""
        return tuple(self._variables[level] for level in np.unique(self.nodes[:, 0]))

    @property
    def nodes(self) -> NDArray[np.uint32]:
        """Rows of (level, low, high). Nodes 0 and 1 are false and true; the first row is node 2."""
        return self._diagram.nodes().reshape(-1, 3)

    @property
    def root(self) -> int:
        """The node that stands for the function."""
        return self._diagram.root

    @property
    def size(self) -> int:
        """The number of nodes, without the two terminals."""
        return self._diagram.size

    def __and__(self, other: BDD) -> BDD:
        return _combined(2, [self, other])

    def __or__(self, other: BDD) -> BDD:
        return _combined(1, [self, other])

    def __xor__(self, other: BDD) -> BDD:
        return _combined(None, [self, other])

    def __invert__(self) -> BDD:
        return _combined(1, [self], negated=True)

    def __bool__(self) -> bool:
        raise ModelError(
            "a diagram has no truth value: use &, | and ~ for and, or and not; and "
            "f == BDD.constant(True) or f.witness() to test it"
        )

    def __call__(self, assignment: Mapping[Any, Any]) -> bool:
        """The function's value when every variable is given."""
        given = for_each(assignment, self._variables, _OWNER, "variable")
        return self.probability({name: read_bit(bit, name) for name, bit in given.items()}) == 1

    def restrict(self, assignment: Mapping[Any, Any]) -> BDD:
        """The function of the other variables, once these are fixed."""
        given = by_name(assignment, self._variables, _OWNER, "variable")
        return self._without({name: _FIXED[read_bit(bit, name)] for name, bit in given.items()})

    def exists(self, variables: Names) -> BDD:
        """True where some values of these variables make the function true."""
        return self._quantified(variables, _EXISTS)

    def forall(self, variables: Names) -> BDD:
        """True where all values of these variables make the function true."""
        return self._quantified(variables, _FOR_ALL)

    def _quantified(self, variables: Names, fate: int) -> BDD:
        fates = dict.fromkeys(several(variables, self._variables), fate)
        return self._without(by_name(fates, self._variables, _OWNER, "variable"))

    def _without(self, fates: dict[Name, int]) -> BDD:
        return self._rewritten([name for name in self._variables if name not in fates], fates)

    def reorder(self, order: Names) -> BDD:
        """The same function with its variables, and perhaps further ones, in this order."""
        return self._rewritten(_read_order(order, self._variables), {})

    def _rewritten(self, order: Sequence[Name], fates: dict[Name, int]) -> BDD:
        codes = {name: level for level, name in enumerate(order)} | fates
        operand = (self._diagram, [codes[name] for name in self._variables])
        return _of(Diagram.combine(1, False, [operand], len(order)), order)

    def count(self) -> int:
        """The exact number of assignments to `variables` that make the function true."""
        return exact_count(self._diagram, len(self._variables), family=False)

    def witness(self) -> dict[Name, bool] | None:
        """One such assignment, or `None` if there is none."""
        if (levels := self._diagram.witness()) is None:
            return None
        true = set(levels)
        return {name: level in true for level, name in enumerate(self._variables)}

    def probability(self, probabilities: float | Mapping[Any, float] = 0.5) -> float:
        """P(the function is true), for independent variables that are true with these chances."""
        weights = read_probabilities(probabilities, self._variables, _OWNER, "variable")
        return self._diagram.probabilities(weights[None], True, False).item()

    def to_table(self, variables: Names = None) -> NDArray[np.bool_]:
        """The truth table, with an axis for each variable: in this order, or in the diagram's."""
        names = self._variables if variables is None else _read_order(variables, self._variables)
        require_memory("the truth table", 32 * 2 ** len(names), "restrict some variables first")
        ordered = self.reorder(names)
        rows = np.vstack([np.full((2, 3), len(names), dtype=np.uint32), ordered.nodes])
        reached = np.array(ordered.root, dtype=np.uint32)
        for level in range(len(names)):
            tested = rows[reached]
            reached = np.where(tested[..., :1] == level, tested[..., 1:], reached[..., None])
        return np.asarray(reached == 1)

    def to_bayes_net(
        self, probabilities: float | Mapping[Any, float] = 0.5, *, name: Name = "output"
    ) -> BayesNet:
        """The diagram's image: its variables, the node reached after each, and the value `name`."""
        weights = read_probabilities(probabilities, self._variables, _OWNER, "variable")
        return diagram_image(self._variables, weights, self.nodes, self.root, name)

    def __eq__(self, other: object) -> bool:
        return (self ^ other).root == 0 if isinstance(other, BDD) else NotImplemented

    def __hash__(self) -> int:
        return hash((frozenset(self.support), self.root == 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return BDD, (self._variables, self.nodes, self.root)

    def __repr__(self) -> str:
        what = f"of {self.size:,} nodes" if self.size else f"that is always {bool(self.root)}"
        return f"<BDD {what}, over {listing(self._variables, 8) or 'no variables'}>"


def _of(diagram: Diagram, variables: Iterable[Name]) -> BDD:
    result = object.__new__(BDD)
    result._diagram, result._variables = diagram, tuple(variables)
    return result


def compiled(netlist: Netlist, literal: int, order: Names, *, progress: bool) -> BDD:
    """The diagram of a literal, over all the inputs and any further variables in `order`."""
    given = read_order(order, netlist.inputs)
    diagram, numbers = netlist.compile([literal], given, progress=progress)
    result = _of(diagram, [netlist.inputs[number] for number in numbers])
    return result if order is None else result.reorder(order)


def read_order(order: Names, inputs: Sequence[Name]) -> list[int] | None:
    """The inputs' numbers in a user's order, if there is one."""
    if order is None:
        return None
    places = {name: number for number, name in enumerate(inputs)}
    return [places[name] for name in _read_order(order, inputs) if name in places]


def _read_order(order: Names, needed: Sequence[Name]) -> tuple[Name, ...]:
    names = read_names(order, "the ordered variables")
    given = set(names)
    if absent := [name for name in needed if name not in given]:
        raise ModelError(f"the order must have every variable, and lacks {listing(absent)}")
    return names


def _combined(threshold: int | None, operands: list[BDD], *, negated: bool = False) -> BDD:
    for operand in operands:
        if not isinstance(operand, BDD):
            raise ModelError(f"a diagram can be combined only with a diagram, not {operand!r}")
    order = _merged([operand._variables for operand in operands])
    levels = {name: level for level, name in enumerate(order)}
    placed = [(f._diagram, [levels[name] for name in f._variables]) for f in operands]
    return _of(Diagram.combine(threshold, negated, placed, len(order)), order)


def _merged(orders: list[tuple[Name, ...]]) -> Sequence[Name]:
    """An order that keeps two orders where they agree, and the first where they do not."""
    if len(orders) < 2:
        return orders[0] if orders else ()
    first, second = _merged(orders[: len(orders) // 2]), _merged(orders[len(orders) // 2 :])
    known = set(first)
    # A new variable goes next to the shared one that it follows, or else that it precedes.
    following: dict[Name, list[Name]] = {}
    leading = run = list[Name]()
    for name in second:
        if name in known:
            run = following[name] = []
        else:
            run.append(name)
    if not following:
        return [*first, *second]
    order = []
    for name in first:
        if name in following:
            order += [*leading, name, *following[name]]
            leading = []
        else:
            order.append(name)
    return order
