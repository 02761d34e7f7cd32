//! All of the crate's threads. They are scoped to one call, so nothing outlives it or breaks after a fork.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread::{Scope, ScopedJoinHandle};

/// The cores that this process may use, which in a container may be fewer than the machine's.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// In a virtual machine Linux often queues a new thread behind its maker, for milliseconds, while another core
/// idles. So the maker gives way, and a thread that finds itself on the maker's core moves off it.
fn spawn<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    job: impl FnOnce() -> R + Send + 'scope,
) -> ScopedJoinHandle<'scope, R> {
    #[cfg(target_os = "linux")]
    let job = {
        use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
        let taken = sched_getcpu();
        move || {
            if sched_getcpu() == taken
                && let Ok(allowed) = sched_getaffinity(None)
            {
                let mut others = allowed;
                others.unset(taken);
                let _ = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
            }
            job()
        }
    };
    let thread = scope.spawn(job);
    std::thread::yield_now();
    thread
}

/// Applies `job` to each item on up to `threads` threads, and returns the results in order.
pub fn map<T, R: Send>(threads: usize, items: impl Iterator<Item = T> + Send, job: impl Fn(T) -> R + Sync) -> Vec<R> {
    let helpers = threads.min(items.size_hint().1.unwrap_or(threads)).saturating_sub(1);
    let queue = Mutex::new(items.enumerate());
    let work = || {
        let next = || queue.lock().expect("no job runs under the lock").next();
        std::iter::from_fn(next).map(|(index, item)| (index, job(item))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let spawned: Vec<_> = (0..helpers).map(|_| spawn(scope, work)).collect();
        let mut results = work();
        for helper in spawned {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// One of a round's tasks, and the range that its thread takes first in every round.
pub struct Task {
    pub index: usize,
    pub home: Range<usize>,
}

/// Runs `lead` with a function that plays one round: `job` once for each of `tasks` tasks.
///
/// Rounds last microseconds, too short for threads to sleep in between, so they spin. Each thread
/// starts on its own range and then steals, so a round never waits for a thread that is not running.
pub fn team<Scratch, R>(
    threads: usize,
    tasks: usize,
    scratch: impl Fn() -> Scratch + Sync,
    job: impl Fn(&mut Scratch, Task) + Sync,
    lead: impl FnOnce(&mut dyn FnMut()) -> R,
) -> R {
    let threads = threads.clamp(1, tasks);
    let board = Board { claimed_in: (0..tasks).map(|_| Apart::default()).collect(), ..Board::default() };
    let play = |member: usize, round: u64, scratch: &mut Scratch| {
        let home = member * tasks / threads..(member + 1) * tasks / threads;
        let mut played = 0;
        for index in home.clone().chain((0..home.start).rev()).chain((home.end..tasks).rev()) {
            if board.claim(index, round) {
                job(scratch, Task { index, home: home.clone() });
                played += 1;
            }
        }
        board.finished.0.fetch_add(played, Ordering::Release);
    };
    std::thread::scope(|scope| {
        let _close = CloseOnDrop(&board);
        for member in 1..threads {
            let (board, play, scratch) = (&board, &play, &scratch);
            spawn(scope, move || {
                let _close = CloseOnDrop(board);
                let (mut scratch, mut seen) = (scratch(), 0);
                while board.wait(|| board.round.0.load(Ordering::Acquire) > seen) {
                    seen = board.round.0.load(Ordering::Acquire);
                    play(member, seen, &mut scratch);
                }
            });
        }
        let (mut scratch, mut round) = (scratch(), 0);
        lead(&mut || {
            round += 1;
            board.finished.0.store(0, Ordering::Relaxed);
            board.round.0.store(round, Ordering::Release);
            play(0, round, &mut scratch);
            assert!(board.wait(|| board.finished.0.load(Ordering::Acquire) == tasks), "a worker panicked");
        })
    })
}

/// A value for each task of a round, summed in pairs by whichever thread finishes its half last. So the order
/// of the sums is fixed, and little of what a thread wrote leaves its core.
pub struct Tally<T> {
    parts: Vec<Apart<Mutex<T>>>,
    /// For each part but the first, whether one side of the pair whose right half starts there is waiting.
    half_done: Vec<Apart<AtomicBool>>,
}

impl<T> Tally<T> {
    /// The number of tasks is a power of two.
    pub fn new(tasks: usize, part: impl Fn() -> T) -> Self {
        assert!(tasks.is_power_of_two());
        let parts = (0..tasks).map(|_| Apart(Mutex::new(part()))).collect();
        Self { parts, half_done: (0..tasks).map(|_| Apart::default()).collect() }
    }

    /// Sets a task's part with `fill`, and adds up whatever that completes.
    pub fn put(&self, task: usize, fill: impl FnOnce(&mut T), add: impl Fn(&mut T, &T)) {
        fill(&mut self.part(task));
        for level in 0..self.parts.len().ilog2() {
            let right = (task >> level | 1) << level;
            if !self.half_done[right].0.fetch_not(Ordering::AcqRel) {
                return;
            }
            add(&mut self.part(right - (1 << level)), &self.part(right));
        }
    }

    /// The sum, once every task has put its part.
    pub fn total(&self) -> MutexGuard<'_, T> {
        self.part(0)
    }

    fn part(&self, task: usize) -> MutexGuard<'_, T> {
        self.parts[task].0.lock().expect("a panic under the lock has already ended the team")
    }
}

/// Keeps a value on cache lines of its own, so that threads which write neighbours do not collide.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Board {
    round: Apart<AtomicU64>,
    finished: Apart<AtomicUsize>,
    closed: AtomicBool,
    claimed_in: Vec<Apart<AtomicU64>>,
}

impl Board {
    fn claim(&self, task: usize, round: u64) -> bool {
        let last = &self.claimed_in[task].0;
        last.load(Ordering::Relaxed) < round && last.fetch_max(round, Ordering::Relaxed) < round
    }

    /// Waits until `ready`, or returns false once the team has closed.
    fn wait(&self, ready: impl Fn() -> bool) -> bool {
        let mut spins = 0_u32;
        while !ready() {
            if self.closed.load(Ordering::Relaxed) {
                return false;
            }
            spins = spins.saturating_add(1);
            if spins < 2000 { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
        true
    }
}

/// Releases the others when a member leaves, also by a panic.
struct CloseOnDrop<'a>(&'a Board);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_keeps_the_order() {
        assert_eq!(map(3, 0..100, |n| n * n), (0..100).map(|n| n * n).collect::<Vec<_>>());
    }

    #[test]
    fn a_round_runs_every_task_once_before_it_returns() {
        let counts: Vec<_> = (0..7).map(|_| AtomicUsize::new(0)).collect();
        let count = |_: &mut (), task: Task| {
            counts[task.index].fetch_add(1, Ordering::Relaxed);
        };
        team(
            4,
            7,
            || (),
            count,
            |round| {
                for played in 1..=500 {
                    round();
                    assert!(counts.iter().all(|count| count.load(Ordering::Relaxed) == played));
                }
            },
        );
    }

    #[test]
    fn a_tally_adds_in_one_order_however_its_tasks_finish() {
        let tally = Tally::new(4, String::new);
        for order in [[0, 1, 2, 3], [3, 0, 2, 1], [2, 3, 1, 0]] {
            for task in order {
                tally.put(task, |part| *part = task.to_string(), |left, right| *left = format!("({left}+{right})"));
            }
            assert_eq!(*tally.total(), "((0+1)+(2+3))");
        }
    }

    #[test]
    #[should_panic]
    fn a_panic_in_a_task_ends_the_team() {
        team(2, 2, || (), |(), task| assert_eq!(task.index, 0), |round| round());
    }
}
