//! Why an instance missed the cache in a world. The store still shows that after the compile: each set of reads says in
//! which world it was first made, so the rows that came before this world's are what the compile found.

use inferry_compiler::{Compiled, Job, MethodInstance};
use inferry_ir::Digest;
use inferry_proto::v1::{self, Verdict};
use inferry_store::{Candidate, Grounds, InstanceKey, Relative, Removal};

use crate::{
    code::{CodeInstance, Outcomes, PRODUCER},
    error::Result,
    explain::wire_form,
    pool::wait,
    session::{Failure, Session},
    stored::VERSIONS_TRIED,
};

const DAMAGED: (Verdict, &str) = (Verdict::Damaged, "was stored, but did not match its digest");

impl Session {
    pub(crate) fn explain_miss(
        &self,
        job: &Job,
        wanted: &MethodInstance,
    ) -> std::result::Result<Vec<v1::Finding>, Failure> {
        let (store, universe, key) = (&self.engine.ledger.store, self.engine.universe(), self.key(wanted));
        let alone = |(verdict, reason): (Verdict, &str)| Ok(vec![self.heading(wanted, verdict, reason.to_owned())]);
        // Nothing is known to hold in a world with this id, so the store gives the instances of all worlds.
        let mut earlier = wait(store.candidates(key.digest, key.digest, VERSIONS_TRIED))?;
        let own = earlier.iter().position(|candidate| origin(candidate) == Some(self.world.id()));
        earlier.drain(..own.map_or(0, |own| own + 1));
        for candidate in &earlier {
            let is_intact =
                || CodeInstance::unpack(universe, &self.world, key, candidate.id, &candidate.code).is_some();
            match origin(candidate) {
                Some(_) if self.check(job, wanted, candidate)?.is_none() => {}
                Some(world) if is_intact() => {
                    return alone((
                        Verdict::Hit,
                        &format!("is no miss: it was compiled for world {world}, and holds here"),
                    ));
                }
                _ => return alone(DAMAGED),
            }
        }
        let compiled = self.run_compiler(job, wanted, self.goal())?;
        let (id, removals) =
            (CodeInstance::new(&self.engine.compiler, key, wanted, &compiled).id, wait(store.removals(key.digest))?);
        if let Some(&(_, cause)) = removals.iter().find(|removal| removal.0 == id) {
            return alone(removed(cause));
        }
        if let Some(chain) = self.chain(wanted, &compiled, &earlier) {
            return Ok(chain);
        }
        match (self.relative(wanted, key)?, removals.first()) {
            (Some(findings), _) => Ok(findings),
            (None, Some(&(_, cause))) => alone(removed(cause)),
            (None, None) => alone((Verdict::NeverSeen, "had never been asked for")),
        }
    }

    /// The way to a change since the earlier instance that has the fewest.
    fn chain(&self, wanted: &MethodInstance, compiled: &Compiled, earlier: &[Candidate]) -> Option<Vec<v1::Finding>> {
        let (compiler, universe) = (&self.engine.compiler, self.engine.universe());
        let now = compiler.reads(compiled);
        let versions = earlier.iter().filter_map(|candidate| {
            let Grounds::Reads { reads, world } = &candidate.grounds else { return None };
            let before = Outcomes::unpack(reads)?;
            let changes = now.iter().filter(|&&read| before.contradict(universe, read)).count();
            (changes > 0).then_some((changes, world, before))
        });
        let (_, world, before) = versions.min_by_key(|version| version.0)?;
        let chain = compiler.chain_to_change(&self.world, compiled, |read| before.contradict(universe, read))?;
        let reason = format!("was compiled for world {world}, but something below it has changed");
        let heading = self.heading(wanted, Verdict::Outdated, reason);
        Some([heading].into_iter().chain(chain.into_iter().skip(1).map(wire_form)).collect())
    }

    /// An instance of the same call under another key, as like this one as there is.
    fn relative(&self, wanted: &MethodInstance, key: InstanceKey) -> Result<Option<Vec<v1::Finding>>> {
        let relatives = wait(self.engine.ledger.store.relatives(self.specialization(wanted)))?;
        let differences = |it: &Relative| {
            [it.key.context != key.context, it.compiler != *PRODUCER, it.key.method_instance != key.method_instance]
        };
        let others = relatives.iter().filter(|it| it.key.digest != key.digest);
        let Some(nearest) = others.min_by_key(|it| differences(it)) else { return Ok(None) };
        let (verdict, reason) = match differences(nearest) {
            [true, ..] => {
                (Verdict::OtherContext, format!("was compiled only in other contexts, such as {}", nearest.key.context))
            }
            [_, true, _] => (
                Verdict::OtherVersion,
                format!("was compiled by version {}, and this is {}", nearest.compiler, *PRODUCER),
            ),
            [.., true] => (Verdict::Outdated, "was compiled with another definition of its method".to_owned()),
            _ => (Verdict::OtherOutput, "was compiled for other output: only types, or code as well".to_owned()),
        };
        let change =
            || v1::Finding { depth: 1, ..self.heading(wanted, Verdict::Changed, "has been redefined".to_owned()) };
        let change = (verdict == Verdict::Outdated).then(change);
        Ok(Some([self.heading(wanted, verdict, reason)].into_iter().chain(change).collect()))
    }
}

/// The world that the candidate was compiled for, unless its row is damaged.
fn origin(candidate: &Candidate) -> Option<Digest> {
    if let Grounds::Reads { world, .. } = candidate.grounds { Some(world) } else { None }
}

fn removed(cause: Removal) -> (Verdict, &'static str) {
    match cause {
        Removal::Evicted => (Verdict::Evicted, "was evicted to keep the store under its cap"),
        Removal::Purged => (Verdict::Purged, "was purged"),
        Removal::Damaged => DAMAGED,
    }
}
