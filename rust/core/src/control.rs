//! What a long computation needs from its caller: threads, a memory limit, and a way to stop.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Work is counted in units of roughly a nanosecond. The clock is read this often.
const WORK_BETWEEN_CHECKS: u64 = 1 << 19;
const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// The program that the core runs inside. It is called only on the thread that started the job.
pub trait Host {
    /// Threads to work beside the calling one.
    fn helpers(&self) -> Option<Arc<rayon::ThreadPool>>;
    /// Reports the fraction done, where it is known. Returns false to stop the job.
    fn proceed(&self, done: Option<f64>) -> bool;
}

/// The part of a job's state that all its threads see.
#[derive(Default)]
pub struct Job {
    stopped: AtomicBool,
    done: AtomicU64,
    expected: AtomicU64,
}

/// One thread's handle on a job.
pub struct Control<'a> {
    pub memory_limit: usize,
    job: &'a Job,
    host: Option<&'a dyn Host>,
    /// Inside a parallel loop the other threads are busy, and progress has its total already.
    nested: bool,
    unreported: Cell<u64>,
    last_poll: Cell<Option<Instant>>,
}

impl<'a> Control<'a> {
    pub fn new(job: &'a Job, host: Option<&'a dyn Host>, memory_limit: usize) -> Self {
        let (unreported, last_poll) = Default::default();
        Self { memory_limit, job, host, nested: false, unreported, last_poll }
    }

    /// Refuses a need that the memory limit does not allow.
    pub fn require(&self, bytes: f64) -> Result<()> {
        if bytes > self.memory_limit as f64 { Err(self.too_large(bytes)) } else { Ok(()) }
    }

    pub fn too_large(&self, needed: f64) -> Error {
        Error::TooLarge { needed, limit: self.memory_limit }
    }

    /// Starts a stage of known length, against which progress is reported.
    pub fn expect(&self, work: f64) {
        if !self.nested {
            self.job.done.store(0, Relaxed);
            self.job.expected.store(work as u64, Relaxed);
        }
    }

    /// Records work, and fails once the job has been told to stop.
    #[inline]
    pub fn advance(&self, work: usize) -> Result<()> {
        self.unreported.set(self.unreported.get() + work as u64);
        if self.unreported.get() < WORK_BETWEEN_CHECKS { Ok(()) } else { self.check() }
    }

    /// Fails once the job has been told to stop. It reads the clock, so it is not for inner loops.
    #[cold]
    pub fn check(&self) -> Result<()> {
        let done = self.job.done.fetch_add(self.unreported.take(), Relaxed);
        if let Some(host) = self.host.filter(|_| !self.job.stopped.load(Relaxed)) {
            let now = Instant::now();
            let last = self.last_poll.get().unwrap_or(now);
            let due = now - last >= POLL_INTERVAL;
            self.last_poll.set(Some(if due { now } else { last }));
            let expected = self.job.expected.load(Relaxed);
            let fraction = (expected > 0).then(|| (done as f64 / expected as f64).min(1.0));
            if due && !host.proceed(fraction) {
                self.job.stopped.store(true, Relaxed);
            }
        }
        if self.job.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `body` on each task, on all threads. Each thread has a state of its own from `start`.
    ///
    /// The calling thread takes tasks too, since only it can see Ctrl-C. Of several failures the
    /// earliest task's is returned, so that the outcome does not depend on the thread count.
    pub fn for_each<Task: Send, State>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        start: impl Fn() -> State + Sync,
        body: impl Fn(&mut State, Task, &Control) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = tasks.len();
        let pool = self.host.filter(|_| count > 1 && !self.nested).and_then(Host::helpers);
        let Some(pool) = pool else {
            let mut state = start();
            return self
                .as_nested(|own| { tasks }.try_for_each(|task| body(&mut state, task, own)));
        };
        let queue = Mutex::new((tasks.enumerate(), None::<(usize, Error)>));
        let lock = || queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let next = || {
            let mut queue = lock();
            if queue.1.is_some() { None } else { queue.0.next() }
        };
        let work = |control: &Control| {
            let mut state = None;
            while let Some((index, task)) = next() {
                if let Err(error) = body(state.get_or_insert_with(&start), task, control) {
                    let failure = &mut lock().1;
                    if failure.as_ref().is_none_or(|(first, _)| index < *first) {
                        *failure = Some((index, error));
                    }
                }
            }
        };
        let helpers = pool.current_num_threads().min(count - 1);
        let busy = AtomicUsize::new(helpers);
        let (job, memory_limit) = (self.job, self.memory_limit);
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    let _leaving = Leaving(&busy);
                    work(&Control { nested: true, ..Control::new(job, None, memory_limit) });
                });
            }
            self.as_nested(work);
            self.poll_until(|| busy.load(Relaxed) == 0);
        });
        let failure = lock().1.take();
        failure.map_or_else(|| self.check(), |(_, error)| Err(error))
    }

    fn as_nested<T>(&self, body: impl FnOnce(&Control) -> T) -> T {
        let (unreported, last_poll) = (self.unreported.clone(), self.last_poll.clone());
        let nested = Control { nested: true, unreported, last_poll, ..*self };
        let outcome = body(&nested);
        self.unreported.swap(&nested.unreported);
        self.last_poll.swap(&nested.last_poll);
        outcome
    }

    fn poll_until(&self, finished: impl Fn() -> bool) {
        let started = Instant::now();
        while !finished() {
            if started.elapsed() < Duration::from_millis(2) {
                std::thread::yield_now();
            } else {
                std::thread::sleep(Duration::from_micros(200));
                // A stop reaches the helpers through the job, and they report it.
                let _ = self.check();
            }
        }
    }
}

/// Counts a helper out, also when it panics.
struct Leaving<'a>(&'a AtomicUsize);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
