"""How a posterior depends on each of a network's numbers.

One cell of a table moves, and the rest of its row scales to keep the sum at one. Every joint
probability is then linear in that cell (Castillo, Gutierrez and Hadi, 1997), so slopes at the
present value give the posterior exactly, however far the cell moves.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesuvius.arrays import Floats
from bayesuvius.errors import ModelError
from bayesuvius.evidence import Evidence
from bayesuvius.explain.cells import Cells
from bayesuvius.explain.ranking import Ranking
from bayesuvius.labels import Label, Name
from bayesuvius.network import BayesNet
from bayesuvius.options import probability, share


def sensitivity(
    net: BayesNet,
    target: Name,
    evidence: Evidence = None,
    *,
    state: Label | None = None,
    progress: bool = True,
) -> Sensitivity:
    """The derivative of the target's `state`, by default its likeliest, by every parameter.

    The parameters are the cells of tables, and the effects and leaks of noisy gates.
    """
    if not isinstance(net, BayesNet):
        raise ModelError(f"sensitivity needs a BayesNet, not {net!r}")
    return Sensitivity(net, target, evidence, state, progress=progress)


class Sensitivity(Ranking):
    """Each parameter's `value`, and the posterior's `derivative` by it."""

    probability: float
    """The posterior as it stands."""

    def __init__(
        self,
        net: BayesNet,
        target: Name,
        evidence: Evidence,
        state: Label | None,
        *,
        progress: bool,
    ) -> None:
        self._cells = cells = Cells(net)
        self._target, self._progress = net._variable(target), progress
        self._chances = net.query([self._target.name], evidence, progress=progress).values
        likeliest = int(self._chances.argmax())
        self._state = likeliest if state is None else self._target.position(state)
        self._findings = cells.net._findings(evidence, None)
        self.probability = float(self._chances[self._state])
        self._evidence_slopes = cells.slopes(self._findings, progress=progress)
        self._derivatives = (
            self._joint_slopes(self._state) - self.probability * self._evidence_slopes
        )
        self.title = f"P({target} = {self._target.states[self._state]}) = {self.probability:.3g}"
        self._by, self._importance = "derivative", abs(self._derivatives)

    @cached_property
    def _columns(self) -> dict[str, Any]:  # type: ignore[override]
        return self._cells.columns(slice(None), derivative=self._derivatives)

    def _joint_slopes(self, state: int) -> Floats:
        """The slope of P(state, evidence), over P(evidence)."""
        chosen = np.arange(len(self._chances)) == state
        # A state that cannot occur has no logarithm, but it gains what the others lose.
        possible = self._chances[state] > 0
        number = self._cells.net._codebook.number(self._target.name)
        finding = number, (chosen == possible).astype(float).tolist()
        slopes = self._cells.slopes([*self._findings, finding], progress=self._progress)
        return self._chances[state] * slopes if possible else self._evidence_slopes - slopes

    def _after(self, change: Floats) -> Floats:
        """The posterior with each parameter alone changed by so much."""
        scale = 1 + self._evidence_slopes * change
        moved = np.divide(self._derivatives * change, scale, out=0 * change, where=scale > 1e-12)
        return (self.probability + moved).clip(0, 1)

    def tornado(self, spread: float = 0.1) -> Ranking:
        """The posterior with each parameter `spread` lower and higher, within 0 and 1."""
        spread, values = share("spread", spread), self._cells.values
        lower, higher = (self._after((values + by).clip(0, 1) - values) for by in (-spread, spread))
        swing = abs(higher - lower)
        columns = self._cells.columns(self._cells.free, lower=lower, higher=higher, swing=swing)
        return _Parameters(self.title, columns, "swing")

    def flips(self, threshold: float | None = None) -> Ranking:
        """The changes to one parameter that would flip a decision, the smallest first.

        The decision is whether the posterior passes `threshold`; by default, which state is the
        likeliest. `needed` is the parameter's value at the tipping point.
        """
        if threshold is None:
            best = int(self._chances.argmax())
            own, rivals = self._joint_slopes(best), set(range(len(self._chances))) - {best}
            gaps = [
                (self._chances[best] - self._chances[r], own - self._joint_slopes(r))
                for r in rivals
            ]
        else:
            margin = self.probability - probability("threshold", threshold)
            gaps = [(margin, self._derivatives + margin * self._evidence_slopes)]
        values = self._cells.values
        change = np.full(len(values), np.inf)
        for margin, slopes in gaps:
            root = np.divide(-margin, slopes, out=np.full(len(values), 2.0), where=slopes != 0)
            # Where the evidence becomes impossible every margin vanishes, and nothing flips.
            valid = (abs(values + root - 0.5) <= 0.5) & (1 + self._evidence_slopes * root > 1e-9)
            change = np.where(valid & (abs(root) < abs(change)), root, change)
        rows = np.isfinite(change) & self._cells.free
        columns = self._cells.columns(rows, needed=values + change, change=change)
        return _Parameters(self.title, columns, "change", -abs(change[rows]))

    def plot(self, most: int = 15, *, ax: Any = None, spread: float = 0.1) -> Any:
        """A tornado chart. Returns matplotlib's axes."""
        swings = self.tornado(spread)
        shown = swings.frame.head(most)
        ax = swings._bars(shown, ax)
        for side in ("lower", "higher"):
            width, label = shown[side] - self.probability, f"parameter {spread:g} {side}"
            ax.barh(range(len(shown)), width, left=self.probability, label=label)
        ax.axvline(self.probability, color="black", linewidth=0.8)
        ax.set_xlabel("posterior")
        ax.legend()
        return ax


class _Parameters(Ranking):
    def _row_names(self, shown: Any) -> Sequence[str]:
        rows = zip(shown["variable"], shown["state"], shown["given"], strict=True)
        return [f"P({name} = {state}{' | ' * bool(given)}{given})" for name, state, given in rows]
