//! Lets a spare thread shorten one compile, without being able to change its result.
//!
//! The compile runs as it would alone, and leaves a trail of the instances that it is inferring. A scout infers those
//! too, outermost first, but passes over each call that leads to one on a trail, as over a call that waits for the
//! client. So it reaches the calls that come later, and what it shares there the compile then finds in the cache.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use inferry_ir::StaticParameter;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::{
    Compiler, Job, Statistics,
    cache::{InstanceId, KeyId},
    infer::Run,
    optimize::Optimizer,
};

/// A compile calls for a scout once it has started on this many instances. A shorter one ends before that pays.
const CALL_AFTER: u32 = 32;

/// How many of the outermost instances a trail lists.
const LONGEST_TRAIL: usize = 64;

/// How long a scout with nothing to do sleeps.
const PAUSE: Duration = Duration::from_micros(20);

/// What a compile and its scout share.
#[derive(Default)]
pub struct Trail {
    state: Mutex<State>,
    ended: AtomicBool,
    /// Locked while the scout works.
    statistics: Mutex<Statistics>,
}

#[derive(Default)]
struct State {
    marks: Vec<Mark>,
    started: u32,
    /// The instance whose code is being made, once inference is over.
    optimized: Option<InstanceId>,
}

struct Mark {
    key: KeyId,
    statics: Arc<[StaticParameter]>,
    /// Whether it has gone on to another callee since it was last scouted.
    has_moved: bool,
}

/// A compile's part in scouting.
#[derive(Clone, Copy)]
pub enum Scouting<'a> {
    None,
    /// It leaves a trail. The function is called at most once, and should have another thread [`Compiler::scout`] it.
    Lead(&'a Trail, &'a (dyn Fn() + Sync)),
    Scout,
}

enum Errand {
    Infer(KeyId, Arc<[StaticParameter]>),
    Optimize(InstanceId),
}

impl Trail {
    /// Stops the scout, and returns the account of its work. That has no time for the passes, which went by beside the
    /// compile's own.
    pub fn end(&self) -> Statistics {
        self.ended.store(true, Ordering::Relaxed);
        Statistics { time: Default::default(), ..std::mem::take(&mut self.statistics.lock()) }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    /// `depth` counts the instances around this one. Returns whether to call for a scout.
    pub(crate) fn enter(&self, depth: usize, key: KeyId, statics: &Arc<[StaticParameter]>) -> bool {
        let mut state = self.state.lock();
        if depth < LONGEST_TRAIL {
            state.marks.truncate(depth);
            state.marks.last_mut().into_iter().for_each(|caller| caller.has_moved = true);
            state.marks.push(Mark { key, statics: statics.clone(), has_moved: false });
        }
        state.started += 1;
        state.started == CALL_AFTER
    }

    pub(crate) fn optimize(&self, id: InstanceId) {
        self.state.lock().optimized = Some(id);
    }

    fn next_errand(&self) -> Option<Errand> {
        let mut state = self.state.lock();
        if let Some(id) = state.optimized.take() {
            state.marks.clear();
            return Some(Errand::Optimize(id));
        }
        let mark = state.marks.iter_mut().find(|mark| mark.has_moved)?;
        mark.has_moved = false;
        Some(Errand::Infer(mark.key, mark.statics.clone()))
    }
}

impl Compiler {
    /// Helps the compile that leaves the trail, which has this job, until the trail is ended or `is_spare` fails. It
    /// adds at most a quarter of the memory that the compile may.
    pub fn scout(&self, job: &Job, trail: &Trail, is_spare: impl Fn() -> bool) {
        let job = Job { cancelled: &trail.ended, scouting: Scouting::Scout, ..*job };
        let reserved = self.limits.bytes / 4 * 3;
        while !trail.has_ended() && is_spare() {
            let Some(errand) = trail.next_errand() else {
                std::thread::sleep(PAUSE);
                continue;
            };
            let mut statistics = trail.statistics.lock();
            if trail.has_ended() || statistics.bytes + reserved > self.limits.bytes {
                return;
            }
            statistics.bytes += reserved;
            match errand {
                Errand::Infer(key, statics) => Run::new(self, &job, &mut statistics).scout(key, &statics),
                Errand::Optimize(id) => {
                    let mut optimizer = Optimizer::new(self, &mut statistics);
                    optimizer.cancelled = Some(&trail.ended);
                    optimizer.work_backwards(id, &mut FxHashSet::default());
                }
            }
            statistics.bytes -= reserved;
        }
    }
}
