//! The Kalman filter and the Rauch-Tung-Striebel smoother, in factored form.
//!
//! Both condition the state on some other variables: the sensors, or the next state. A vector has
//! the state first and those after it. Once a constant model's covariance has settled to the last
//! digits, only the means are computed, until a gap disturbs it.

mod joint;
mod windows;

use std::f64::consts::TAU;

use self::joint::{
    Source, combine, decompose, extract, pack, pause, renew, rounding, unpack, write_covariance,
};
use self::windows::weighted_sum;
use super::row::{Row, with_row};
use crate::control::Control;
use crate::error::Result;

/// How far, in relative terms, a reading that has no variance may be from its prediction.
const EXACT_READING: f64 = 1e-9;

/// Each matrix is one for all steps, or one for each.
pub struct Kalman<'a> {
    pub states: usize,
    pub sensors: usize,
    pub transition: &'a [f64],
    pub observation: &'a [f64],
    pub transition_cov: &'a [f64],
    pub observation_cov: &'a [f64],
    /// Of the first step; or when `resumed`, the step before it, with its covariance packed.
    pub mean: &'a [f64],
    pub covariance: &'a [f64],
    pub resumed: bool,
}

pub struct Series<'a> {
    /// A gap is NaN.
    pub readings: &'a [f64],
    /// What the controls add on the way into each step. It is empty if there are none.
    pub drifts: &'a [f64],
}

/// Up to 64, rows have one of a few fixed widths, so that they stay in registers.
fn width(variables: usize) -> usize {
    if variables <= 64 { variables.next_power_of_two().max(4) } else { variables }
}

fn at(matrices: &[f64], cells: usize, step: usize) -> &[f64] {
    if matrices.len() == cells { matrices } else { &matrices[step * cells..][..cells] }
}

/// Writes the columns of a matrix, from variable `offset` on.
fn set_columns<R: Row>(matrix: &[f64], offset: usize, columns: &mut [R]) {
    for (variable, row) in (offset..).zip(matrix.chunks_exact(columns.len())) {
        columns.iter_mut().zip(row).for_each(|(column, &cell)| column.as_mut()[variable] = cell);
    }
}

/// Unit vectors for the state.
fn identity<R: Row>(states: usize, variables: usize) -> Vec<R> {
    let mut columns = vec![R::zeros(variables); states];
    columns.iter_mut().enumerate().for_each(|(state, column)| column.as_mut()[state] = 1.0);
    columns
}

impl Kalman<'_> {
    pub fn step_work(&self) -> usize {
        40 + (self.states + self.sensors).pow(3) / 4
    }

    /// Returns the log-likelihood, or NaN if a variance overflows.
    /// Outputs that are empty are not written; `packed` covariances
    /// are for `smooth` or for resuming. An impossible step's mean begins with NaN.
    pub fn filter(
        &self,
        series: &Series,
        [means, covariances]: [&mut [f64]; 2],
        packed: bool,
        control: &Control,
    ) -> Result<f64> {
        with_row!(width(self.states + self.sensors), [4, 8, 16, 32, 64], R => {
            self.forward::<R>(series, means, covariances, packed, control)
        })
    }

    /// Turns the filter's means and packed covariances into smoothed ones. `crossed` gets each
    /// step's covariance with the next, unless it is empty.
    pub fn smooth(&self, series: &Series, out: [&mut [f64]; 3], control: &Control) -> Result<()> {
        with_row!(width(2 * self.states), [4, 8, 16, 32, 64], R => {
            self.backward::<R>(series, out, control)
        })
    }

    #[inline(always)]
    fn forward<R: Row>(
        &self,
        series: &Series,
        means: &mut [f64],
        covariances: &mut [f64],
        packed: bool,
        control: &Control,
    ) -> Result<f64> {
        let Self { states, sensors, .. } = *self;
        let (variables, square) = (states + sensors, states * states);
        let blank = |count| vec![Source::<R>::none(variables); count];
        // What each state variable adds to the state and the sensors: at once, and a step later.
        let (mut now, mut next) =
            (identity::<R>(states, variables), identity::<R>(states, variables));
        let (mut state, mut shocks, mut noises) = (blank(states), blank(states), blank(sensors));
        let (mut joint, mut gains) = (blank(2 * states + sensors), blank(sensors));
        let (mut lifted, mut transition) = (blank(states), vec![R::zeros(variables); states]);
        let mut mean = R::zeros(variables);
        mean.as_mut()[..states].copy_from_slice(self.mean);
        if self.resumed {
            unpack(self.covariance, &mut state);
        } else {
            decompose(self.covariance, 0, &mut state, control)?;
        }
        let varies = [
            self.transition.len() > square,
            self.observation.len() > sensors * states,
            self.transition_cov.len() > square,
            self.observation_cov.len() > sensors * sensors,
        ];
        let (constant, mut settled) = (varies == [false; 4], false);
        let (mut present, mut covariance) = (vec![false; sensors], vec![0.0; square]);
        let (mut log_likelihood, mut log_normalizer) = (0.0, 0.0);
        for (step, reading) in series.readings.chunks_exact(sensors).enumerate() {
            if step == 0 || !constant {
                let due = varies.map(|varies| varies || step == 0);
                if due[0] || due[1] {
                    set_columns(at(self.transition, square, step), 0, &mut transition);
                    set_columns(at(self.observation, sensors * states, step), states, &mut now);
                    for (next, column) in next.iter_mut().zip(&transition) {
                        *next = combine(&now, column.as_ref());
                        pause::<R>(control)?;
                    }
                }
                if due[2] {
                    decompose(at(self.transition_cov, square, step), 0, &mut shocks, control)?;
                }
                if due[1] || due[2] {
                    map_sources(&now, &shocks, variables, &mut lifted, control)?;
                }
                if due[3] {
                    decompose(
                        at(self.observation_cov, sensors * sensors, step),
                        states,
                        &mut noises,
                        control,
                    )?;
                }
            }
            let moves = step > 0 || self.resumed;
            let mut same_gaps = true;
            for (present, value) in present.iter_mut().zip(reading) {
                same_gaps &= std::mem::replace(present, !value.is_nan()) == *present;
            }
            let onward = if moves { &next } else { &now };
            if !(settled && same_gaps) {
                let used = if moves { joint.len() } else { variables };
                map_sources(onward, &state, variables, &mut joint[..states], control)?;
                joint[states..variables].clone_from_slice(&noises);
                joint[variables..].clone_from_slice(&lifted);
                log_normalizer =
                    condition(&mut joint[..used], states, &noises, &present, &mut gains, control)?;
                settled = renew(&mut state, &mut joint[..used], control)? && constant && moves;
                if !state.iter().all(|source| source.variance.is_finite()) {
                    return Ok(f64::NAN);
                }
                if packed {
                    pack(&state, &mut covariance);
                } else if !covariances.is_empty() {
                    write_covariance(&state, &mut covariance);
                }
                control.advance(self.step_work())?;
            }
            mean = combine(onward, mean.as_ref());
            if moves && !series.drifts.is_empty() {
                mean.add_scaled(1.0, combine(&now, &series.drifts[step * states..]).as_ref());
            }
            let mut squares = 0.0;
            for (sensor, (gain, value)) in gains.iter().zip(reading).enumerate() {
                let surprise = value - mean.as_ref()[states + sensor];
                if value.is_nan() {
                } else if gain.variance > 0.0 {
                    squares += surprise * surprise / gain.variance;
                    mean.add_scaled(surprise, gain.weights.as_ref());
                } else {
                    let terms = now.iter().zip(mean.as_ref());
                    let scale: f64 =
                        terms.map(|(c, m)| (c.as_ref()[states + sensor] * m).abs()).sum();
                    if surprise.abs() > EXACT_READING * (value.abs() + scale) {
                        means.iter_mut().skip(step * states).for_each(|cell| *cell = f64::NAN);
                        return Ok(f64::NEG_INFINITY);
                    }
                }
            }
            log_likelihood -= 0.5 * (log_normalizer + squares);
            if !means.is_empty() {
                means[step * states..][..states].copy_from_slice(&mean.as_ref()[..states]);
                covariances[step * square..][..square].copy_from_slice(&covariance);
            }
            control.advance(16 + square)?;
        }
        Ok(log_likelihood)
    }

    #[inline(always)]
    fn backward<R: Row>(
        &self,
        series: &Series,
        [means, covariances, crossed]: [&mut [f64]; 3],
        control: &Control,
    ) -> Result<()> {
        let (states, variables, square) = (self.states, 2 * self.states, self.states.pow(2));
        let Some(last) = (means.len() / states).checked_sub(1) else { return Ok(()) };
        let blank = |count| vec![Source::<R>::none(variables); count];
        let (mut filtered, mut smoothed, mut shocks) =
            (blank(states), blank(states), blank(states));
        let (mut joint, mut rest, mut slopes) =
            (blank(3 * states), blank(variables), blank(states));
        // What each state variable adds to this step and the next; and the smoother's gain.
        let (mut both, mut gain) =
            (identity::<R>(states, variables), identity::<R>(states, variables));
        let (mut known, mut covariance) = (vec![f64::NAN; square], vec![0.0; square]);
        let (mut cross, mut settled) = (vec![0.0; square], false);
        unpack(&covariances[last * square..], &mut smoothed);
        write_covariance(&smoothed, &mut covariances[last * square..]);
        let varies = [self.transition.len() > square, self.transition_cov.len() > square];
        for step in (0..last).rev() {
            if step + 1 == last || varies[0] {
                set_columns(at(self.transition, square, step + 1), states, &mut both);
            }
            if step + 1 == last || varies[1] {
                decompose(at(self.transition_cov, square, step + 1), states, &mut shocks, control)?;
            }
            let slot = &mut covariances[step * square..][..square];
            if varies != [false; 2] || *slot != *known {
                known.copy_from_slice(slot);
                unpack(slot, &mut filtered);
                map_sources(&both, &filtered, variables, &mut rest[..states], control)?;
                rest[states..].clone_from_slice(&shocks);
                let floors = floors(&rest, &shocks, states);
                for (index, slope) in slopes.iter_mut().enumerate() {
                    *slope = extract(
                        &mut rest,
                        states,
                        states + index..variables,
                        floors.as_ref()[states + index],
                    );
                    pause::<R>(control)?;
                }
                // Each slope is on a variable's residual; back substitution puts it on the variable.
                for index in (0..states).rev() {
                    let (own, (column, later)) =
                        (&slopes[index].weights, gain.split_at_mut(index + 1));
                    let by = own.as_ref()[states + index + 1..].iter().copied();
                    weighted_sum(by.zip(&*later), 0..states, &mut column[index]);
                    column[index].merge(own.as_ref(), |through, own| own - through);
                    pause::<R>(control)?;
                }
                settled = false;
            }
            if !settled {
                map_sources(&gain, &smoothed, states, &mut joint[..states], control)?;
                joint[states..].clone_from_slice(&rest);
                for (row, out) in cross.chunks_exact_mut(states).enumerate() {
                    if !crossed.is_empty() {
                        let mut sums = R::zeros(states);
                        let by = joint.iter().map(|own| own.variance * own.weights.as_ref()[row]);
                        let next = smoothed.iter().map(|next| &next.weights);
                        weighted_sum(by.zip(next), 0..states, &mut sums);
                        out.copy_from_slice(&sums.as_ref()[..states]);
                        pause::<R>(control)?;
                    }
                }
                settled = renew(&mut smoothed, &mut joint, control)?;
                write_covariance(&smoothed, &mut covariance);
                control.advance(2 * self.step_work())?;
            }
            slot.copy_from_slice(&covariance);
            if !crossed.is_empty() {
                crossed[step * square..][..square].copy_from_slice(&cross);
            }
            let (mean, later) = means[step * states..].split_at_mut(states);
            let predicted = combine(&both, mean);
            let mut moved = predicted.clone();
            for (index, (column, later)) in gain.iter().zip(&*later).enumerate() {
                let drift = series.drifts.get((step + 1) * states + index).unwrap_or(&0.0);
                moved.add_scaled(
                    later - (predicted.as_ref()[states + index] + drift),
                    column.as_ref(),
                );
            }
            mean.copy_from_slice(&moved.as_ref()[..states]);
            control.advance(16 + square)?;
        }
        Ok(())
    }
}

/// The same sources in the first so many `variables`, which a matrix makes of the state.
#[inline(always)]
fn map_sources<R: Row>(
    columns: &[R],
    sources: &[Source<R>],
    variables: usize,
    out: &mut [Source<R>],
    control: &Control,
) -> Result<()> {
    for (index, (source, out)) in sources.iter().zip(out).enumerate() {
        // The sources are triangular.
        let terms = source.weights.as_ref()[index..].iter().copied().zip(&columns[index..]);
        weighted_sum(terms, 0..variables, &mut out.weights);
        out.variance = source.variance;
        pause::<R>(control)?;
    }
    Ok(())
}

/// [`rounding`] for the variables after the state that have no noise of their own, else zero.
#[inline(always)]
fn floors<R: Row>(joint: &[Source<R>], noises: &[Source<R>], states: usize) -> R {
    let variables = states + noises.len();
    if noises.iter().all(|noise| noise.variance > 0.0) {
        return R::zeros(variables);
    }
    let mut floors = rounding(joint, variables);
    let own = floors.as_mut()[states..].iter_mut().zip(noises);
    own.filter(|(_, noise)| noise.variance > 0.0).for_each(|(floor, _)| *floor = 0.0);
    floors
}

/// Takes the sensors that are present out of `joint`. Returns ln det(2π × their covariance).
#[inline(always)]
fn condition<R: Row>(
    joint: &mut [Source<R>],
    states: usize,
    noises: &[Source<R>],
    present: &[bool],
    gains: &mut [Source<R>],
    control: &Control,
) -> Result<f64> {
    let exact = noises.iter().any(|noise| noise.variance == 0.0);
    let (floors, mut log_normalizer) = (floors(joint, noises, states), 0.0);
    for (sensor, gain) in gains.iter_mut().enumerate().filter(|&(sensor, _)| present[sensor]) {
        *gain = extract(
            joint,
            states,
            states + sensor..states + noises.len(),
            floors.as_ref()[states + sensor],
        );
        log_normalizer += if gain.variance > 0.0 { (TAU * gain.variance).ln() } else { 0.0 };
        pause::<R>(control)?;
    }
    // What exact sensors leave of a variable that they fix must not pass for variance later.
    for variable in (0..states).filter(|_| exact) {
        let shares = joint.iter().map(|s| s.variance * s.weights.as_ref()[variable].powi(2));
        if shares.sum::<f64>() <= floors.as_ref()[variable] {
            joint.iter_mut().for_each(|source| source.weights.as_mut()[variable] = 0.0);
        }
    }
    Ok(log_normalizer)
}
