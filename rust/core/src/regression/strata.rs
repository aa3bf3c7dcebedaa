//! The passes over the rows of a stratified study. A *cell* is one arm of one stratum, and every
//! table here has the control's cell and then the treated's, for each stratum in turn.

use super::Groups;

pub struct Study<'a> {
    pub strata: Groups<'a>,
    pub treated: &'a [f64],
    pub outcomes: &'a [f64],
    pub weights: Option<&'a [f64]>,
}

/// Each cell's total weight and mean outcome.
pub struct Fit<'a> {
    pub totals: &'a [f64],
    pub means: &'a [f64],
    /// Whether residuals are scaled up by their leverage, as for HC2 errors.
    pub leverage: bool,
}

impl Study<'_> {
    /// Each row's cell, outcome and weight.
    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        let rows = self.strata.codes.iter().zip(self.treated).zip(self.outcomes).enumerate();
        rows.map(|(row, ((&stratum, &treated), &outcome))| {
            let weight = self.weights.map_or(1.0, |weights| weights[row]);
            (2 * stratum as usize + usize::from(treated > 0.0), outcome, weight)
        })
    }

    /// The same, with residuals for outcomes.
    #[inline(always)]
    fn residuals(&self, fit: &Fit) -> impl Iterator<Item = (usize, f64, f64)> {
        let inflation = |weight: f64, total: f64| match fit.leverage {
            true => (1.0 - weight / total).max(1e-9).sqrt().recip(),
            false => 1.0,
        };
        let usual: Vec<f64> = fit.totals.iter().map(|&total| inflation(1.0, total)).collect();
        self.rows().map(move |(cell, outcome, weight)| {
            let scale = match self.weights {
                Some(_) => inflation(weight, fit.totals[cell]),
                None => usual[cell],
            };
            (cell, (outcome - fit.means[cell]) * scale, weight)
        })
    }

    /// Adds to each cell's count, weight, squared weight and weighted outcome.
    pub fn sum(&self, sums: &mut [[f64; 4]]) {
        for (cell, outcome, weight) in self.rows() {
            let terms = [1.0, weight, weight * weight, weight * outcome];
            sums[cell].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }

    /// Adds to each cell's squared residuals: plain, and times the squared weights.
    pub fn sum_squares(&self, fit: &Fit, sums: &mut [[f64; 2]]) {
        for (cell, residual, weight) in self.residuals(fit) {
            let terms = [residual, residual * weight];
            sums[cell].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * term);
        }
    }

    /// For each unit of its weight, a row's loading is its cell's slope, and its influence is
    /// that times its residual, plus its cell's offset.
    pub fn influence(&self, fit: &Fit, [slopes, offsets]: [&[f64]; 2], out: [&mut [f64]; 2]) {
        let [loadings, influences] = out;
        let outputs = loadings.iter_mut().zip(influences);
        for ((cell, residual, weight), (loading, influence)) in self.residuals(fit).zip(outputs) {
            *loading = weight * slopes[cell];
            *influence = *loading * residual + weight * offsets[cell];
        }
    }
}
