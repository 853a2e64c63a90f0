//! Gives a long compile a second thread while cores are idle.

use std::sync::{Arc, atomic::AtomicBool};

use inferry_compiler::{Compiled, Error, Goal, Job, MethodInstance, Scouting, Statistics, Trail};

use crate::session::Session;

/// Ends the trail even if the compile panics.
struct Ending(Arc<Trail>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Session {
    pub(crate) fn compile_scouted(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        goal: Goal,
        statistics: &mut Statistics,
    ) -> Result<Compiled, Error> {
        let compiler = &self.engine.compiler;
        // A detailed trace shows each instance once, in the order of one thread.
        if self.account.call.detailed || !self.engine.ledger.metrics.load.has_spare_cores() {
            return compiler.compile(job, wanted, goal, statistics);
        }
        let Ending(trail) = &Ending(Arc::default());
        let call_scout = || {
            let (engine, world, context) = (self.engine.clone(), self.world.clone(), self.context.clone());
            let (trail, answers) = (trail.clone(), self.answers.clone());
            tokio::task::spawn_blocking(move || {
                let never = AtomicBool::new(false);
                let job = Job::new(&world, &context, &*answers, &never);
                let scout = || engine.compiler.scout(&job, &trail, || engine.ledger.metrics.load.has_spare_cores());
                let watched = trail.clone();
                inferry_ir::supervise(move || watched.has_ended(), engine.settings.limits.bytes / 4, scout);
            });
        };
        let job = Job { scouting: Scouting::Lead(trail, &call_scout), ..*job };
        let compiled = compiler.compile(&job, wanted, goal, statistics);
        let scouted = trail.end();
        statistics.add_totals(&scouted);
        statistics.costs.extend(scouted.costs);
        compiled
    }
}
