//! Sums over each row's cases, which lie together. `counts` has the number of cases in each row.

/// Turns logarithms into weights that sum to one in each row, or NaN where all are -inf.
/// `log_totals` gets ln of what each row summed to.
pub fn weigh(cases: &mut [f64], counts: &[isize], log_totals: &mut [f64]) {
    let mut rest = cases;
    for (&count, log_total) in counts.iter().zip(log_totals) {
        let row = rest.split_off_mut(..count as usize).expect("the counts add up");
        let peak = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.iter_mut().for_each(|case| *case = (*case - peak).exp());
        let total: f64 = row.iter().sum();
        let scale = total.recip();
        row.iter_mut().for_each(|case| *case *= scale);
        *log_total = if peak > f64::NEG_INFINITY { peak + total.ln() } else { peak };
    }
}

/// A case of no weight adds nothing, even if its value is NaN.
pub fn average(values: &[f64], weights: &[f64], counts: &[isize], means: &mut [f64]) {
    let mut terms =
        values.iter().zip(weights).map(|(value, &w)| if w == 0.0 { 0.0 } else { value * w });
    for (&count, mean) in counts.iter().zip(means) {
        *mean = terms.by_ref().take(count as usize).sum();
    }
}
