//! Checks the promise that the cache cannot be observed, by compiling a share of the replies again from nothing.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use inferry_compiler::{self as compiler, MethodInstance, Statistics};
use parking_lot::Mutex;

use crate::{
    Call,
    account::Account,
    code::CodeInstance,
    instances::Placed,
    session::{Failure, Session},
};

const REPORTS_KEPT: usize = 20;

pub(crate) struct Audit {
    share: f64,
    draws: AtomicU64,
    reports: Mutex<VecDeque<String>>,
}

impl Audit {
    pub(crate) fn new(share: f64) -> Self {
        Self { share, draws: AtomicU64::new(0), reports: Mutex::default() }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.share > 0.0
    }

    /// Whether to audit the next instance. Steps of the golden ratio never fall in with a client that repeats itself.
    pub(crate) fn draw(&self) -> bool {
        let position = || self.draws.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed);
        self.is_on() && position() as f64 <= self.share * u64::MAX as f64
    }

    pub(crate) fn reports(&self) -> Vec<String> {
        self.reports.lock().iter().cloned().collect()
    }
}

impl Session {
    /// It takes its turn in the ledger's queue, which bounds the work and keeps it to one thread.
    pub(crate) fn audit_later(&self, wanted: &MethodInstance, served: Arc<Placed>) {
        let (engine, world, context) = (self.engine.clone(), self.world.clone(), self.context.clone());
        let ((fetched, files), account) = (Default::default(), Account::new(engine.clone(), Call::default()));
        let answers = self.answers.clone();
        let (session, wanted) =
            (Self { engine, world, context, account, answers, fetched, files, ..*self }, wanted.clone());
        self.engine.defer(move |_| session.audit(&wanted, &served));
    }

    fn audit(&self, wanted: &MethodInstance, served: &Placed) {
        let (engine, universe, cancelled) = (&self.engine, self.engine.universe(), AtomicBool::new(false));
        let (blank, job) = (engine.compiler.blank(), self.job(&cancelled));
        let describe = |instance: &CodeInstance, age: u32| format!("instance {} from age {age}", instance.id);
        let fresh = match self.with_answers(|| blank.compile(&job, wanted, self.goal(), &mut Statistics::default())) {
            Ok(compiled) => {
                let instance = CodeInstance::new(&blank, self.key(wanted), wanted, &compiled);
                describe(&instance, blank.first_age(&self.world, wanted, compiled.handle()))
            }
            // An answer has been evicted, or a limit was met that the cache had helped to avoid.
            Err(
                Failure::Compiler(
                    compiler::Error::Needs(_)
                    | compiler::Error::TooMuchWork { .. }
                    | compiler::Error::TooMuchMemory { .. },
                )
                | Failure::Worker(_),
            ) => return,
            Err(Failure::Compiler(error)) => format!("an error: {error}"),
        };
        let (counts, served) = (&engine.ledger.metrics.counts, describe(&served.instance, served.first_age));
        counts.instances_audited.inc();
        if fresh != served {
            let (call, world) = (universe.display_signature(wanted.signature), self.world.id());
            let report = format!("`{call:.1000}` in world {world}: the cache gave {served}, a fresh compile {fresh}");
            counts.audit_differences.inc();
            tracing::error!(report, "an audit found a difference");
            let mut reports = engine.audit.reports.lock();
            reports.push_front(report);
            reports.truncate(REPORTS_KEPT);
        }
    }
}
