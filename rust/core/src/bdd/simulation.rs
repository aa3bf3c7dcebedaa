//! Gates on many cases at once, one in each bit.

use super::gates::{Gates, Rule};
use crate::control::Control;
use crate::error::Result;
use crate::memory::filled;
use crate::simd::{Level, Simd, WithSimd};

/// The words that go through the gates together, for few cases and for many.
const FEW: usize = 2;
const MANY: usize = 32;

impl Gates {
    /// Fills `out[literal][word]` from `bits[input][word]`.
    pub fn simulate(
        &self,
        bits: &[u64],
        literals: &[u32],
        out: &mut [u64],
        control: &Control,
    ) -> Result<()> {
        let words = out.len() / literals.len().max(1);
        let simulation = Simulation::<FEW> { gates: self, bits, literals, out, words, control };
        if words <= 4 * FEW {
            Level::current().run(simulation)
        } else {
            let Simulation { gates, out, .. } = simulation;
            Level::current().run(Simulation::<MANY> { gates, bits, literals, out, words, control })
        }
    }
}

struct Simulation<'a, const WORDS: usize> {
    gates: &'a Gates,
    bits: &'a [u64],
    literals: &'a [u32],
    out: &'a mut [u64],
    words: usize,
    control: &'a Control<'a>,
}

/// Joins a literal's words into `sum`.
#[inline(always)]
fn joined<const WORDS: usize>(
    mut sum: [u64; WORDS],
    values: &[[u64; WORDS]],
    literals: &[u32],
    join: impl Fn(usize, u64, u64) -> u64,
) -> [u64; WORDS] {
    for &literal in literals {
        let (value, negation) =
            (&values[literal as usize / 2], u64::from(literal & 1).wrapping_neg());
        for word in 0..WORDS {
            sum[word] = join(word, sum[word], value[word] ^ negation);
        }
    }
    sum
}

impl<const WORDS: usize> WithSimd for Simulation<'_, WORDS> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Result<()> {
        let Self { gates, bits, literals, out, words, control } = self;
        let (never, always) = ([0; WORDS], [u64::MAX; WORDS]);
        let (mut values, mut reached) =
            (filled(never, gates.signals() as f64, control)?, Vec::new());
        for start in (0..words).step_by(WORDS) {
            let width = WORDS.min(words - start);
            for (value, row) in values.iter_mut().zip(bits.chunks(words)) {
                value[..width].copy_from_slice(&row[start..][..width]);
            }
            for (gate, rule) in gates.rules.iter().enumerate() {
                let operands = &gates.operands[gate];
                control.advance(8 * operands.len())?;
                values[gates.inputs + gate] = match rule {
                    Rule::Parity => joined(never, &values, operands, |_, sum, next| sum ^ next),
                    Rule::AtLeast(1) => joined(never, &values, operands, |_, any, next| any | next),
                    &Rule::AtLeast(k) if k == operands.len() => {
                        joined(always, &values, operands, |_, all, next| all & next)
                    }
                    &Rule::AtLeast(k) => {
                        reached.clear();
                        reached.push(always);
                        reached.resize(k + 1, never);
                        for (seen, operand) in operands.chunks(1).enumerate() {
                            control.advance(8 * k)?;
                            for count in Rule::open_counts(k, seen, operands.len()) {
                                let fewer = &reached[count - 1];
                                reached[count] =
                                    joined(reached[count], &values, operand, |word, same, next| {
                                        same | fewer[word] & next
                                    });
                            }
                        }
                        reached[k]
                    }
                    Rule::Function(diagram) => {
                        let choose = |level: usize, low, high: [u64; WORDS]| {
                            Ok(joined(low, &values, &operands[level..=level], |word, low, on| {
                                on & high[word] | !on & low
                            }))
                        };
                        diagram.fold([never, always], control, choose)?[diagram.root()]
                    }
                };
            }
            for (row, literal) in out.chunks_mut(words).zip(literals.chunks(1)) {
                row[start..][..width]
                    .copy_from_slice(&joined(never, &values, literal, |_, _, own| own)[..width]);
            }
        }
        Ok(())
    }
}
