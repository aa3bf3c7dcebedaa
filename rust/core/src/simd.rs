//! The only module that knows about CPUs.

use std::sync::atomic::{AtomicUsize, Ordering};

use pulp::Arch;
pub use pulp::{Simd, WithSimd};

/// How many of the widest levels to pass over.
static SKIPPED: AtomicUsize = AtomicUsize::new(0);

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub name: &'static str,
    arch: Arch,
}

impl Level {
    /// Widest first. The last is always `scalar`.
    pub fn available() -> impl Iterator<Item = Level> {
        #[cfg(target_arch = "x86_64")]
        let vector = [
            ("avx512", pulp::x86::V4::try_new().map(Arch::V4)),
            ("avx2", pulp::x86::V3::try_new().map(Arch::V3)),
        ];
        #[cfg(target_arch = "aarch64")]
        let vector = [("neon", pulp::aarch64::Neon::try_new().map(Arch::Neon))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let vector = [];
        let levels = vector.into_iter().chain([("scalar", Some(Arch::Scalar))]);
        levels.filter_map(|(name, arch)| Some(Level { name, arch: arch? }))
    }

    pub fn current() -> Level {
        let skipped = SKIPPED.load(Ordering::Relaxed);
        Self::available().nth(skipped).expect("only an available level can be selected")
    }

    /// Makes the named level current for the process, if this CPU has it.
    pub fn select(name: &str) -> bool {
        let position = Self::available().position(|level| level.name == name);
        position.inspect(|&position| SKIPPED.store(position, Ordering::Relaxed)).is_some()
    }

    /// Runs code compiled for this level. Only what is inlined into `operation` is.
    #[inline(always)]
    pub fn run<Operation: WithSimd>(self, operation: Operation) -> Operation::Output {
        self.arch.dispatch(operation)
    }

    /// The same for a closure, which must be marked `#[inline(always)]`. The bound matters: one
    /// that could be called twice is called through a shim that is not compiled for the level.
    #[inline(always)]
    pub fn vectorized<T>(self, body: impl FnOnce() -> T) -> T {
        self.run(Plain(body))
    }
}

struct Plain<Body>(Body);

impl<T, Body: FnOnce() -> T> WithSimd for Plain<Body> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> T {
        self.0()
    }
}

/// [`Level::vectorized`] at the current level.
#[inline(always)]
pub fn vectorized<T>(body: impl FnOnce() -> T) -> T {
    Level::current().vectorized(body)
}

/// The same, with vector population counts where the CPU has them.
#[inline(always)]
pub fn with_popcounts<T>(body: impl FnOnce() -> T) -> T {
    let level = Level::current();
    #[cfg(target_arch = "x86_64")]
    if matches!(level.arch, Arch::V4(_)) && is_x86_feature_detected!("avx512vpopcntdq") {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq,popcnt")]
        fn widest<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `V4` vouches for all of these features but the one that was just detected.
        return unsafe { widest(body) };
    }
    level.vectorized(body)
}
