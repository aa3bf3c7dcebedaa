//! Exact draws from a posterior: a forward pass, then a random walk back through it.

use super::Engine;
use super::execute::after_forward_pass;
use super::machine::{Linear, Logarithmic, Machine, Space};
use super::reduce::Reduced;
use super::trace::{self, Tracer};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::model::Evidence;
use crate::plan::Plan;
use crate::rng::Rng;

/// Draws the variables that the evidence bears on. In a Bayesian network those are the observed
/// ones, any targets, and their ancestors; the others then follow their own tables.
pub struct Posterior<'a> {
    reduced: &'a Reduced<'a>,
    machine: &'a Machine<'a>,
    tracer: Tracer,
    logarithmic: bool,
    drawn: Vec<u32>,
}

impl Engine {
    /// Lends `body` the posterior, which any number of threads may draw from.
    pub fn with_posterior<T>(
        &self,
        targets: &[u32],
        evidence: &Evidence,
        control: &Control,
        mut body: impl FnMut(&Posterior) -> Result<T>,
    ) -> Result<T> {
        let reduced = Reduced::for_tracing(self, targets, evidence)?;
        let plan = self.plan(&reduced, control)?;
        control.require(plan.workspace_bytes())?;
        control.expect(plan.work());
        match lend::<Linear, T>(&reduced, &plan, control, &mut body) {
            Err(Error::OutOfRange) => lend::<Logarithmic, T>(&reduced, &plan, control, &mut body),
            outcome => outcome,
        }
    }
}

fn lend<S: Space, T>(
    reduced: &Reduced,
    plan: &Plan,
    control: &Control,
    body: &mut impl FnMut(&Posterior) -> Result<T>,
) -> Result<T> {
    let (piece, open) = (&plan.pieces[0], &reduced.shape.variables);
    let closed =
        (0..reduced.model.variable_count() as u32).filter(|&v| !reduced.domains.is_open(v));
    let drawn = closed.chain(open.iter().copied()).collect();
    after_forward_pass::<S, S::Sum, _>(reduced, piece, control, |machine| {
        let tracer = Tracer::new(&piece.schedule, open);
        body(&Posterior { reduced, machine, tracer, logarithmic: S::LOGARITHMIC, drawn })
    })
}

impl Posterior<'_> {
    /// The work of one draw.
    pub fn work(&self) -> usize {
        20 * self.tracer.steps() + self.drawn.len()
    }

    /// `states` has a place for each of the model's variables; `terms` is scratch.
    pub fn draw(&self, rng: &mut Rng, states: &mut [u32], terms: &mut Vec<f64>) {
        self.drawn.iter().for_each(|&variable| states[variable as usize] = 0);
        for step in 0..self.tracer.steps() {
            if self.logarithmic {
                self.machine.terms::<Logarithmic>(&self.tracer, step, states, terms);
                let largest = trace::largest::<Logarithmic>(terms);
                terms.iter_mut().for_each(|term| *term = (*term - largest).exp());
            } else {
                self.machine.terms::<Linear>(&self.tracer, step, states, terms);
            }
            self.tracer.choose(step, trace::drawn(terms, rng), states);
        }
        let Reduced { model, domains, .. } = self.reduced;
        for &variable in &self.drawn {
            let state = &mut states[variable as usize];
            *state = domains.of(model, variable)[*state as usize];
        }
    }
}
