use rand::RngExt;
use rand::seq::{IteratorRandom, SliceRandom};

use super::*;
use crate::control::Job;
use crate::lists::Lists;
use crate::rng::{Rng, stream};

const ROUTES: [Route; 4] = [Route::Cheapest, Route::Compiled, Route::Planned, Route::LogSpace];

fn answer(engine: &Engine, ask: Ask, evidence: &Evidence, route: Route) -> Result<Vec<f64>> {
    engine.answer(ask, evidence, route, &Control::new(&Job::default(), None, 1 << 32))
}

/// Unequal sizes, one-state variables, zeros and disconnected parts.
fn random_model(rng: &mut Rng, directed: bool) -> Model {
    let count = rng.random_range(1..9u32);
    let sizes: Vec<u32> = (0..count).map(|_| [1, 2, 2, 3, 3, 5][rng.random_range(0..6)]).collect();
    let zeros = [0.0, 0.2, 0.6][rng.random_range(0..3)] * if directed { 1.0 } else { 0.4 };
    let mut order: Vec<u32> = (0..count).collect();
    order.shuffle(rng);
    let (mut scopes, mut tables) = (Lists::default(), Lists::default());
    for child in 0..count {
        let earlier = order.iter().copied().take_while(|&other| other != child);
        let parents = rng.random_range(0..5);
        let mut scope = earlier.sample(rng, parents);
        scope.push(child);
        let width = sizes[child as usize] as usize;
        let mut cells = vec![0.0; cell_count(&scope, &sizes) as usize];
        for row in cells.chunks_mut(width) {
            row.fill_with(
                || if rng.random_bool(zeros) { 0.0 } else { rng.random_range(0.01..9.0) },
            );
            if directed {
                row[rng.random_range(0..width)] += 0.1;
                normalize(row);
            }
        }
        scopes.push(scope);
        tables.push(cells);
    }
    Model::new(sizes, scopes, tables, directed)
}

fn random_evidence(model: &Model, rng: &mut Rng) -> Vec<(u32, Finding)> {
    let mut evidence = Vec::new();
    for (variable, &size) in (0..).zip(&model.sizes) {
        let weight =
            |rng: &mut Rng| if rng.random_bool(0.2) { 0.0 } else { rng.random_range(0.1..5.0) };
        match rng.random_range(0..20) {
            0..4 => evidence.push((variable, Finding::State(rng.random_range(0..size)))),
            4..6 => evidence
                .push((variable, Finding::Likelihood((0..size).map(|_| weight(rng)).collect()))),
            6 if model.directed => {
                evidence.push((variable, Finding::Intervention(rng.random_range(0..size))))
            }
            _ => {}
        }
    }
    evidence
}

/// The unnormalised joint of `targets`, from every assignment.
fn enumerate(model: &Model, evidence: &Evidence, targets: &[u32]) -> Vec<f64> {
    let mut joint = vec![0.0; cell_count(targets, &model.sizes) as usize];
    for mut assignment in 0..model.sizes.iter().product::<u32>() {
        let states: Vec<u32> =
            model.sizes.iter().map(|size| (assignment % size, assignment /= size).0).collect();
        let cell = |scope: &[u32]| {
            scope.iter().fold(0, |cell, &v| cell * model.size(v) + states[v as usize] as usize)
        };
        let cut = |table| {
            evidence
                .iter()
                .any(|(v, f)| *v as usize == table && matches!(f, Finding::Intervention(_)))
        };
        let tables = (0..model.scopes.len())
            .filter(|&t| !cut(t))
            .map(|t| model.cells[t][cell(&model.scopes[t])]);
        let findings = evidence.iter().map(|(variable, finding)| match finding {
            Finding::State(state) | Finding::Intervention(state) => {
                f64::from(states[*variable as usize] == *state)
            }
            Finding::Likelihood(weights) => weights[states[*variable as usize] as usize],
        });
        joint[cell(targets)] += tables.chain(findings).product::<f64>();
    }
    joint
}

fn assert_close(found: &[f64], expected: &[f64], context: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-11 * b.abs().max(1.0));
    assert!(close, "{context:?}: {found:?} is not {expected:?}");
}

#[test]
fn narrowing_leaves_just_the_states_that_every_table_supports() {
    for seed in 0..2000 {
        let mut rng = stream(seed, 1);
        let model = random_model(&mut rng, seed % 2 == 0);
        let mut domains = Domains::full(&model);
        for variable in 0..model.variable_count() as u32 {
            let (kept, other) = (rng.random_range(0..model.size(variable)), rng.random_range(0..9));
            domains
                .retain(&model, variable, |state| other > 4 || [kept, other].contains(&state))
                .unwrap();
        }
        let mut expected = domains.clone();
        let by_reading_cells = (0..=model.state_count()).try_for_each(|_| {
            model.scopes.iter().zip(model.cells.iter()).try_for_each(|(scope, cells)| {
                let axes: Vec<_> = domains::strides(&model, scope).collect();
                let state = |cell: usize, (v, stride): (u32, usize)| cell / stride % model.size(v);
                let open = |cell, axis: (u32, _)| {
                    expected.of(&model, axis.0).contains(&(state(cell, axis) as u32))
                };
                let live: Vec<_> = (0..cells.len())
                    .filter(|&cell| cells[cell] > 0.0 && axes.iter().all(|&axis| open(cell, axis)))
                    .collect();
                axes.iter().try_for_each(|&axis| {
                    let supported = |own| live.iter().any(|&cell| state(cell, axis) == own);
                    expected.retain(&model, axis.0, supported).map(drop)
                })
            })
        });
        let tables = 0..model.scopes.len() as u32;
        let found = domains.propagate(&model, &Supports::new(&model), tables, |_| true);
        assert_eq!(found, by_reading_cells, "{seed}");
        for variable in (0..model.variable_count() as u32).filter(|_| found.is_ok()) {
            assert_eq!(domains.of(&model, variable), expected.of(&model, variable), "{seed}");
        }
    }
}

#[test]
fn every_route_matches_enumeration() {
    let mut impossible = 0;
    for seed in 0..3000 {
        let mut rng = stream(1, seed);
        let engine = Engine::new(random_model(&mut rng, seed % 4 != 0));
        let (model, count) = (&engine.model, engine.model.variable_count());
        let evidence = random_evidence(model, &mut rng);
        let total = enumerate(model, &evidence, &[])[0];
        let posterior = |targets: &[u32]| {
            enumerate(model, &evidence, targets).into_iter().map(|cell| cell / total)
        };
        let all: Vec<u32> = (0..count as u32).collect();
        let wanted = rng.random_range(1..4);
        let mut some = all.iter().copied().sample(&mut rng, wanted);
        some.shuffle(&mut rng);
        let marginals = |targets: &[u32]| {
            targets.iter().flat_map(|&target| posterior(&[target])).collect::<Vec<_>>()
        };
        let groups: Lists =
            model.scopes.iter().chain([&some[..]]).map(|group| group.to_vec()).collect();
        let cases = [
            (Ask::Joints(&groups), groups.iter().flat_map(posterior).collect()),
            (Ask::LogTotal, vec![total.ln()]),
            (Ask::Marginals(&all), marginals(&all)),
            (Ask::Marginals(&some), marginals(&some)),
            (Ask::Joint(&some), posterior(&some).collect()),
        ];
        impossible += usize::from(total == 0.0);
        for ((ask, expected), route) in
            cases.iter().flat_map(|case| ROUTES.map(|route| (case, route)))
        {
            match answer(&engine, *ask, &evidence, route) {
                Ok(found) if total > 0.0 => assert_close(&found, expected, (seed, ask, route)),
                outcome => assert!(
                    total == 0.0 && outcome == Err(Error::Impossible),
                    "{:?}",
                    (seed, ask, route, outcome)
                ),
            }
        }
    }
    assert!((300..1500).contains(&impossible), "{impossible} cases were impossible");
}

/// A fair hub with a child for each pair of P(child = 1 | hub), all seen as 1.
fn observed_star(children: &[[f64; 2]]) -> (Engine, Vec<(u32, Finding)>) {
    let count = children.len() as u32;
    let scopes = [vec![0]].into_iter().chain((1..=count).map(|child| vec![0, child])).collect();
    let tables = [vec![0.5; 2]]
        .into_iter()
        .chain(children.iter().map(|&[a, b]| vec![1.0 - a, a, 1.0 - b, b]))
        .collect();
    let engine = Engine::new(Model::new(vec![2; children.len() + 1], scopes, tables, true));
    (engine, (1..=count).map(|child| (child, Finding::State(1))).collect())
}

#[test]
fn opposed_runs_of_findings_cancel() {
    for run in [10, 140, 400, 3000] {
        let (engine, evidence) =
            observed_star(&[vec![[0.9, 0.1]; run], vec![[0.1, 0.9]; run]].concat());
        for route in ROUTES {
            assert_close(
                &answer(&engine, Ask::Marginals(&[0]), &evidence, route).unwrap(),
                &[0.5; 2],
                (run, route),
            );
            let log_total = answer(&engine, Ask::LogTotal, &evidence, route).unwrap();
            assert_close(&log_total, &[run as f64 * 0.09f64.ln()], (run, route));
        }
    }
}

#[test]
fn a_vanishing_state_comes_back_when_the_other_is_ruled_out() {
    for children in
        [[[1e-200, 0.5], [1e-200, 0.5], [0.5, 0.0]], [[0.5, 0.0], [1e-310, 0.5], [1e-90, 0.5]]]
    {
        let (engine, evidence) = observed_star(&children);
        for route in ROUTES {
            assert_eq!(answer(&engine, Ask::Marginals(&[0]), &evidence, route), Ok(vec![1.0, 0.0]));
            let log_total = answer(&engine, Ask::LogTotal, &evidence, route).unwrap();
            assert_close(&log_total, &[0.25f64.ln() - 400.0 * 10f64.ln()], route);
        }
    }
}
