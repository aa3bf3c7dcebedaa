"""One column given the others: a regression that is refitted, and drawn from, at every visit.

Slopes have a Cauchy prior, which quiets a crowd of idle terms and leaves a strong one nearly as it
is. Its mode is found by reweighting a ridge (Gelman, Jakulin, Pittau and Su, 2008).
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesuvius.arrays import Floats

Indices: TypeAlias = NDArray[np.intp]

# The squared scales of all the slopes' priors add up to this, in residual variances or log-odds.
_LINEAR_SPREAD, _LOGISTIC_SPREAD = 1.0, 4.0
# With more rows than this for each term, the priors widen in proportion.
_AMPLE_ROWS_PER_TERM = 8
# In any row's log-odds.
_LONGEST_STEP = 10.0
_DONORS_EACH_SIDE = 10
# Groups are taken to have equal residuals, with the weight of this many rows.
_SIZE_RIDGE = 10.0


class Design:
    """A line for each term, of about unit variance. The first is constant."""

    def __init__(self, lines: Floats, weights: Floats) -> None:
        self.lines, self._weights = lines, weights
        self._moments, self._stale = np.empty((len(lines),) * 2), np.ones(len(lines), dtype=bool)

    def put(self, terms: Indices, rows: Indices, cells: Floats) -> None:
        """Change these terms in these rows."""
        self.lines[terms[:, None], rows], self._stale[terms] = cells, True

    def moments(self, terms: Indices, without: Indices) -> Floats:
        """The terms' weighted sums of products, over all but some rows."""
        fresh = (self.lines[self._stale] * self._weights) @ self.lines.T
        self._moments[self._stale], self._moments[:, self._stale] = fresh, fresh.T
        self._stale[:] = False
        left_out = self.lines.take(without, axis=1) * np.sqrt(self._weights[without])
        return np.asarray((self._moments - left_out @ left_out.T)[terms][:, terms])

    def sums(self, terms: Indices, values: Floats) -> Floats:
        """Each term's sum of products with a value for each row."""
        return np.asarray((self.lines @ values)[terms])

    def combined(self, terms: Indices, coefficients: Floats) -> Floats:
        """A linear predictor, or several. Zeros for the other terms cost less than a copy."""
        padded = np.zeros((*coefficients.shape[:-1], len(self.lines)))
        padded[..., terms] = coefficients
        return padded @ self.lines


class Measurement:
    """Linear regression, with the residual of a row whose prediction is near.

    This is the local residual draw of Schenker and Taylor (1996), moved to the nearest seen value.
    """

    def __init__(self, values: Floats, weights: Floats, terms: Indices, groups: Indices) -> None:
        """`values` are standardised, and `weights` zero at the gaps.

        The size of the residuals may depend on the terms in `groups`.
        """
        self._groups, self._unseen = groups, np.flatnonzero(weights == 0)
        self._seen, self._terms = np.flatnonzero(weights), terms
        self._values, self._roots = np.where(weights > 0, values, 0), np.sqrt(weights)
        self._weights = weights[self._seen]
        distinct, firsts = np.unique(values[self._seen], return_index=True)
        self._borders, self._holders = (distinct[1:] + distinct[:-1]) / 2, self._seen[firsts]
        self._mode, self._variance = np.zeros(len(terms)), 1.0

    def draw(
        self, design: Design, gaps: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """For each gap, a row that holds the value drawn for it, and what was expected."""
        terms, roots, mass = self._terms, self._roots, self._weights.sum()
        # The floor keeps collinear terms solvable when the fit is exact.
        ridge = (
            self._variance * _precisions(self._mode, _LINEAR_SPREAD * self._variance, mass)
            + 1e-10 * mass
        )
        shake = design.sums(terms, rng.normal(0, roots)) + rng.normal(0, np.sqrt(ridge))
        sides = np.column_stack([design.sums(terms, self._values * roots**2), shake])
        curvature = design.moments(terms, self._unseen) + np.diag(ridge)
        self._mode, noise = np.linalg.solve(curvature, sides).T
        fitted = design.combined(terms, self._mode)
        shift = np.sqrt(self._variance) * design.combined(terms, noise)
        # The doubt about the overall level comes with the donors.
        predicted = fitted + shift - self._weights @ shift[self._seen] / mass
        misses, residuals = ((self._values - own)[self._seen] for own in (predicted, fitted))
        self._variance = (self._weights @ misses**2 + 1e-10) / rng.chisquare(mass + 1)
        donors = self._near(fitted[self._seen], fitted[gaps], rng)
        sizes = self._sizes(design.lines[self._groups], residuals)
        borrowed = (residuals / sizes[self._seen])[donors] * sizes[gaps]
        return self.holding(predicted[gaps] + borrowed), fitted[gaps]

    def holding(self, expected: Floats) -> Indices:
        """Rows that hold the nearest values."""
        return self._holders[self._borders.searchsorted(expected)]

    def _sizes(self, lines: Floats, residuals: Floats) -> Floats:
        """Each row's expected absolute residual."""
        seen = lines[:, self._seen]
        weighted, ridge = (
            seen * self._weights,
            np.diag(_SIZE_RIDGE * np.arange(len(seen)).clip(0, 1)),
        )
        slopes = np.linalg.solve(weighted @ seen.T + ridge, weighted @ np.abs(residuals))
        return np.asarray(np.maximum(slopes @ lines, abs(slopes[0]) / 5 + 1e-100))

    def _near(self, offered: Floats, wanted: Floats, rng: np.random.Generator) -> Indices:
        """One of the nearest rows, or of all that tie.

        A Bayesian bootstrap of the rows carries the doubt about what is usual near there.
        """
        order = offered.argsort()
        ranked = offered[order]
        low, high = ranked.searchsorted(wanted - 1e-9), ranked.searchsorted(wanted + 1e-9)
        reach = np.maximum(_DONORS_EACH_SIDE - (high - low) // 2, 0)
        low, high = np.maximum(low - reach, 0), np.minimum(high + reach, len(order))
        weights = self._weights[order]
        ends = np.append(0, (weights * rng.exponential(size=len(order))).cumsum())
        chosen = ends.searchsorted(rng.uniform(ends[low], ends[high]), side="right") - 1
        return np.asarray(order[chosen.clip(low, high - 1)])


class Label:
    """Multinomial logistic regression, drawn from the normal approximation to its posterior.

    Each visit takes one Newton step for each state in turn, so no matrix is wider than the design.
    """

    def __init__(self, codes: Indices, weights: Floats, terms: Indices) -> None:
        """`weights` are zero at the gaps."""
        seen = np.flatnonzero(weights)
        states, firsts = np.unique(codes[seen], return_index=True)
        self._holders, self._weights, self._terms = seen[firsts], weights, terms
        self._is = codes == states[:, None]
        # Two states need one set of slopes. More settle sooner if none is held at zero.
        self._free = range(len(states) <= 2, len(states))
        self._mode = np.zeros((len(states), len(terms)))
        masses = self._is @ weights
        self._mode[:, 0] = np.log(masses / masses[0])
        # The rows that an even split would need, to say as much as each state's do.
        self._evidence = 4 * masses * (1 - masses / masses.sum())
        self._roots: dict[int, Floats] = {}
        self._visits = 0

    def draw(
        self, design: Design, gaps: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """For each gap, a row that holds the state drawn for it, and each state's probability."""
        self._climb(design)
        scores = design.combined(self._terms, self._mode)
        chances = _softmax(scores)
        drawn = self._shaken(design, scores, chances, rng)[:, gaps]
        drawn += rng.gumbel(size=drawn.shape)
        return self.holding(drawn), chances[:, gaps]

    def holding(self, expected: Floats) -> Indices:
        """Rows that hold the likeliest states."""
        return np.asarray(self._holders[expected.argmax(axis=0)])

    def _shaken(
        self, design: Design, scores: Floats, chances: Floats, rng: np.random.Generator
    ) -> Floats:
        """The scores under a draw of the coefficients."""
        shifts, rivals = np.zeros_like(scores), np.zeros(scores.shape[1])
        # Only differences between states count, so each is shaken about where its rivals went.
        for state in self._free:
            root, own = self._roots[state], chances[state]
            pull = (
                root @ design.sums(self._terms, self._weights * own * rivals) if rivals.any() else 0
            )
            shifts[state] = design.combined(self._terms, (pull + rng.normal(size=len(root))) @ root)
            rivals += own * shifts[state]
        # Noise in log-odds makes rare states commoner. Only its first-order effect is real.
        counts = chances @ self._weights + 1e-100
        wanted = np.log(counts) + (chances * (shifts - rivals)) @ self._weights / counts
        shaken = scores + shifts
        for _ in range(3):
            shaken += (wanted - np.log(_softmax(shaken) @ self._weights + 1e-100))[:, None]
        return shaken

    def _climb(self, design: Design) -> None:
        """Move the mode towards the top."""
        self._visits += 1
        # Curvature is the dear part of a step, and changes ever less as a fit settles.
        afresh = self._visits.bit_count() == 1
        terms, weights = self._terms, self._weights
        chances = _softmax(design.combined(terms, self._mode)) + 1e-300
        total = chances.sum(axis=0)
        for state in self._free:
            # Rounding may have left the total short of its part.
            total = np.maximum(total, chances[state])
            mode, is_own, own = self._mode[state], self._is[state], chances[state] / total
            ridge = _precisions(mode, _LOGISTIC_SPREAD, self._evidence[state])
            if afresh:
                scaled = design.lines[terms] * np.sqrt(weights * own * (1 - own))
                curvature = scaled @ scaled.T + np.diag(ridge)
                self._roots[state] = np.linalg.inv(np.linalg.cholesky(curvature))
            root = self._roots[state]
            step = root @ (design.sums(terms, weights * (is_own - own)) - ridge * mode) @ root
            gains = np.where(weights > 0, design.combined(terms, step), 0)
            length = _LONGEST_STEP / max(np.abs(gains).max(), _LONGEST_STEP)
            for _ in range(30):
                growth, move = np.expm1(length * gains), length * step
                rise = weights @ (is_own * length * gains - np.log1p(own * growth))
                if rise >= ridge @ (move * (mode + move / 2)) - 1e-6:
                    mode += move
                    total += chances[state] * growth
                    break
                length /= 2


def _precisions(mode: Floats, spread: float, rows: float) -> Floats:
    """Of the normal priors that pull on these coefficients as the Cauchy priors do."""
    room = max(0.25, rows / (_AMPLE_ROWS_PER_TERM * len(mode)))
    precisions = 2 / (mode**2 + spread * room / len(mode))
    precisions[0] = 0.01
    return precisions


def _softmax(scores: Floats) -> Floats:
    shares = np.exp(scores - scores.max(axis=0))
    return np.asarray(shares / shares.sum(axis=0))
