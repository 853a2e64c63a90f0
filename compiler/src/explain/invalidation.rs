//! Which instances of one world would not hold in another.

use std::collections::VecDeque;

use inferry_ir::Term;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Verdict, locate};
use crate::{
    Compiled, Compiler, World,
    cache::{InstanceId, Reading},
    prepare::MethodId,
};

/// A method and a signature. The variants of an instance are shown as one.
type Call = (MethodId, Term);

/// The instances below some roots, each of them once.
#[derive(Default)]
struct Graph {
    callers: FxHashMap<InstanceId, Vec<InstanceId>>,
    /// Each change, with the instances that read it.
    changes: Vec<(Finding, Vec<InstanceId>)>,
}

impl Compiler {
    /// A tree for each change that `after` makes to what `compiled` and their callees read in `before`. Below the
    /// change are the instances that read it, and below each instance its callers. An instance is listed once, as near
    /// to a change as it can be.
    pub fn invalidations(&self, before: &World, after: &World, compiled: &[Compiled]) -> Vec<Finding> {
        let Graph { callers, mut changes } = self.graph(before, after, compiled);
        changes.sort_by(|(a, _), (b, _)| (&a.subject, &a.reason).cmp(&(&b.subject, &b.reason)));
        // Each line with its children. The changes come first.
        let (mut lines, mut pending) = (Vec::<(Finding, Vec<usize>)>::new(), VecDeque::new());
        for (change, readers) in changes {
            pending.extend(readers.into_iter().map(|reader| (reader, lines.len())));
            lines.push((change, Vec::new()));
        }
        let (roots, mut seen, mut listed) = (lines.len(), FxHashSet::default(), FxHashMap::<Call, usize>::default());
        while let Some((id, parent)) = pending.pop_front() {
            if seen.insert(id) {
                let key = self.cache.key(self.cache.get(id).key);
                let line = *listed.entry((key.method, key.signature)).or_insert_with(|| {
                    let (line, depth) = (lines.len(), lines[parent].0.depth + 1);
                    lines[parent].1.push(line);
                    lines.push((self.affected(before, id, depth), Vec::new()));
                    line
                });
                pending.extend(callers.get(&id).into_iter().flatten().map(|&caller| (caller, line)));
            }
        }
        let (mut tree, mut stack) = (Vec::with_capacity(lines.len()), (0..roots).rev().collect::<Vec<_>>());
        while let Some(line) = stack.pop() {
            tree.push(lines[line].0.clone());
            stack.extend(lines[line].1.iter().rev());
        }
        tree
    }

    fn graph(&self, before: &World, after: &World, compiled: &[Compiled]) -> Graph {
        let (mut graph, mut places) = (Graph::default(), FxHashMap::<Term, usize>::default());
        let mut seen = FxHashSet::default();
        let mut pending: VecDeque<_> = compiled.iter().map(|it| it.basis).filter(|&id| seen.insert(id)).collect();
        // A callee's method is among its caller's reads, but a root's is among nobody's.
        for &id in &pending {
            let key = self.cache.key(self.cache.get(id).key);
            let method = self.methods.get(key.method).method.head.key;
            let now = after.method(method);
            if now.is_none_or(|now| self.methods.intern(now) != key.method) {
                let place = *places.entry(method).or_insert_with(|| {
                    let (reason, world) = if now.is_some() { ("is replaced", after) } else { ("is deleted", before) };
                    let (subject, reason, location) =
                        (world.method_name(method), reason.to_owned(), locate(world, method));
                    graph
                        .changes
                        .push((Finding { depth: 0, verdict: Verdict::Changed, subject, reason, location }, Vec::new()));
                    graph.changes.len() - 1
                });
                graph.changes[place].1.push(id);
            }
        }
        while let Some(id) = pending.pop_front() {
            let instance = self.cache.get(id);
            let world_reads = instance.reads.iter().filter(|reading| !matches!(reading, Reading::Answer(..)));
            for &reading in world_reads.filter(|&&reading| !self.world_gives(after, reading)) {
                let place = *places.entry(self.flatten(reading).question).or_insert_with(|| {
                    graph.changes.push((self.change(after, reading, 0), Vec::new()));
                    graph.changes.len() - 1
                });
                graph.changes[place].1.push(id);
            }
            for callee in &instance.callees {
                graph.callers.entry(callee.instance).or_default().push(id);
                pending.extend(seen.insert(callee.instance).then_some(callee.instance));
            }
        }
        graph
    }
}
