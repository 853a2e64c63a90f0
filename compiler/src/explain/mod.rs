//! Explanations for people. All are worked out on request, from instances as they are kept anyway.

mod changes;
mod invalidation;

use inferry_ir::{Location, Term};

use crate::{Compiler, World, cache::InstanceId};

/// What a line of an explanation is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// An instance on the way to or from a change.
    Affected,
    Changed,
    Inlined,
    NotInlined,
    /// The call was replaced by its value, or dropped.
    Removed,
}

/// One line of a tree that is listed parents first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub depth: u32,
    pub verdict: Verdict,
    /// A call, a method or a name.
    pub subject: String,
    pub reason: String,
    pub location: Location,
}

/// A longer type is cut short.
const LONGEST_NAME: usize = 1000;

impl Compiler {
    /// A signature as explanations show it.
    pub fn call_name(&self, signature: Term) -> String {
        format!("{:.LONGEST_NAME$}", self.universe.display_signature(signature))
    }

    fn affected(&self, world: &World, id: InstanceId, depth: u32) -> Finding {
        let key = self.cache.key(self.cache.get(id).key);
        let location = locate(world, self.methods.get(key.method).method.head.key);
        Finding {
            depth,
            verdict: Verdict::Affected,
            subject: self.call_name(key.signature),
            reason: String::new(),
            location,
        }
    }
}

fn locate(world: &World, method: Term) -> Location {
    world.method(method).map(|method| method.location.clone()).unwrap_or_default()
}
