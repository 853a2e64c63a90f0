//! The chain from an instance down to a definition that has changed.

use std::collections::VecDeque;

use inferry_ir::{Location, Meaning};
use rustc_hash::FxHashMap;

use super::{Finding, LONGEST_NAME, Verdict, locate};
use crate::{Compiled, Compiler, Read, World, cache::Reading};

impl Compiler {
    /// The shortest chain of calls from `compiled` to a read that `differs` from an earlier one, and then that read.
    /// There is one whenever an earlier compile of the same instance came out otherwise, since up to their first such
    /// read two compiles ask the same questions.
    pub fn chain_to_change(
        &self,
        world: &World,
        compiled: &Compiled,
        differs: impl Fn(Read) -> bool,
    ) -> Option<Vec<Finding>> {
        let mut callers = FxHashMap::from_iter([(compiled.basis, None)]);
        let mut pending = VecDeque::from([compiled.basis]);
        while let Some(id) = pending.pop_front() {
            let instance = self.cache.get(id);
            if let Some(&reading) = instance.reads.iter().find(|&&reading| differs(self.flatten(reading))) {
                let chain: Vec<_> = std::iter::successors(Some(id), |id| callers[id]).collect();
                let calls = (0..).zip(chain.iter().rev()).map(|(depth, &id)| self.affected(world, id, depth));
                return Some(calls.chain([self.change(world, reading, chain.len() as u32)]).collect());
            }
            for callee in &instance.callees {
                callers.entry(callee.instance).or_insert_with(|| {
                    pending.push_back(callee.instance);
                    Some(id)
                });
            }
        }
        None
    }

    /// Says what a read's question gives in `world`.
    pub(super) fn change(&self, world: &World, reading: Reading, depth: u32) -> Finding {
        let universe = &*self.universe;
        let show = |term| format!("{:.LONGEST_NAME$}", universe.display(term));
        let mut location = Location::default();
        let (subject, reason) = match reading {
            Reading::Global(global, _) => {
                let reason = match world.meaning(global) {
                    Meaning::Constant(value) => format!("is now the constant {}", show(value)),
                    Meaning::Variable(ty) => format!("is now a variable of type {}", show(ty)),
                    Meaning::Unknown => "is now undefined".to_owned(),
                };
                (world.path(global), reason)
            }
            Reading::MaxMethods(namespace, _) => (world.path(namespace), "has another max_methods now".to_owned()),
            Reading::Answer(question, _) => {
                location = locate(world, question);
                (show(question), "has another answer from the client now".to_owned())
            }
            Reading::Lookup(id) => {
                let query = self.dispatcher.get(id).query;
                let now = &self.dispatcher.get(self.lookup(world, query)).outcome;
                let methods = now.matches.iter().map(|it| self.methods.get(it.method).method.head.key);
                let newest = methods.max_by_key(|&method| world.method_since(method));
                location = newest.map(|method| locate(world, method)).unwrap_or_default();
                let reason = match newest {
                    _ if now.gave_up => "now matches too many methods".to_owned(),
                    _ if now.ambiguous => "is now ambiguous".to_owned(),
                    None => "now matches no method".to_owned(),
                    Some(method) => {
                        let count = now.matches.len();
                        let among =
                            if count > 1 { format!("{count} methods, of which the newest is ") } else { String::new() };
                        let (name, age) = (world.method_name(method), world.method_since(method));
                        format!("now reaches {among}`{name}`, as defined at age {age}")
                    }
                };
                (self.call_name(query.signature), reason)
            }
        };
        Finding { depth, verdict: Verdict::Changed, subject, reason, location }
    }
}
