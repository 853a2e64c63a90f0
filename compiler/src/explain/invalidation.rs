//! Which instances of one world would not hold in another.

use std::collections::VecDeque;

use inferry_ir::{OutputBudget, OutputError, Term};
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
    /// Of the changes' text.
    size: usize,
}

impl Graph {
    /// Returns its position.
    fn add(&mut self, change: Finding) -> usize {
        self.size += change.subject.len() + change.reason.len();
        self.changes.push((change, Vec::new()));
        self.changes.len() - 1
    }
}

/// An instance is named only if its line is among those that are given.
enum Line {
    Change(Finding),
    Instance(InstanceId),
}

impl Compiler {
    /// A tree for each change that `after` makes to what `compiled` and their callees read in `before`. Below the
    /// change are the instances that read it, and below each instance its callers. An instance is listed once, as near
    /// to a change as it can be. It gives the first `limit` lines.
    pub fn invalidations(
        &self,
        [before, after]: [&World; 2],
        compiled: &[Compiled],
        limit: usize,
        budget: &OutputBudget,
    ) -> Result<Vec<Finding>, OutputError> {
        let Graph { callers, mut changes, .. } = self.graph(before, after, compiled, budget)?;
        changes.sort_by(|(a, _), (b, _)| (&a.subject, &a.reason).cmp(&(&b.subject, &b.reason)));
        // Each line with its children. The changes come first.
        let (mut lines, mut pending) = (Vec::<(Line, Vec<usize>)>::new(), VecDeque::new());
        for (change, readers) in changes {
            pending.extend(readers.into_iter().map(|reader| (reader, lines.len())));
            lines.push((Line::Change(change), Vec::new()));
        }
        let (roots, mut seen, mut listed) = (lines.len(), FxHashSet::default(), FxHashMap::<Call, usize>::default());
        while let Some((id, parent)) = pending.pop_front() {
            if seen.insert(id) {
                let key = self.cache.key(self.cache.get(id).key);
                let line = *listed.entry((key.method, key.signature)).or_insert_with(|| {
                    let line = lines.len();
                    lines[parent].1.push(line);
                    lines.push((Line::Instance(id), Vec::new()));
                    line
                });
                pending.extend(callers.get(&id).into_iter().flatten().map(|&caller| (caller, line)));
            }
        }
        let (mut tree, mut stack) = (Vec::new(), (0..roots).rev().map(|root| (root, 0)).collect::<Vec<_>>());
        while tree.len() < limit
            && let Some((line, depth)) = stack.pop()
        {
            budget.check(0)?;
            tree.push(match &lines[line].0 {
                Line::Change(change) => change.clone(),
                &Line::Instance(id) => self.affected(before, id, depth),
            });
            stack.extend(lines[line].1.iter().rev().map(|&child| (child, depth + 1)));
        }
        Ok(tree)
    }

    fn graph(
        &self,
        before: &World,
        after: &World,
        compiled: &[Compiled],
        budget: &OutputBudget,
    ) -> Result<Graph, OutputError> {
        let (mut graph, mut places) = (Graph::default(), FxHashMap::<Term, usize>::default());
        let mut seen = FxHashSet::default();
        let mut pending: VecDeque<_> = compiled.iter().map(|it| it.basis).filter(|&id| seen.insert(id)).collect();
        // A callee's method is among its caller's reads, but a root's is among nobody's.
        for &id in &pending {
            budget.check(graph.size)?;
            let key = self.cache.key(self.cache.get(id).key);
            let method = self.methods.get(key.method).method.head.key;
            let now = after.method(method);
            if now.is_none_or(|now| self.methods.intern(now) != key.method) {
                let place = *places.entry(method).or_insert_with(|| {
                    let (reason, world) = if now.is_some() { ("is replaced", after) } else { ("is deleted", before) };
                    let (subject, reason, location) =
                        (world.method_name(method), reason.to_owned(), locate(world, method));
                    graph.add(Finding { depth: 0, verdict: Verdict::Changed, subject, reason, location })
                });
                graph.changes[place].1.push(id);
            }
        }
        while let Some(id) = pending.pop_front() {
            let instance = self.cache.get(id);
            let world_reads = instance.reads.iter().filter(|reading| !matches!(reading, Reading::Answer(..)));
            for &reading in world_reads.filter(|&&reading| !self.world_gives(after, reading)) {
                budget.check(graph.size)?;
                let question = self.flatten(reading).question;
                let place = *places.entry(question).or_insert_with(|| graph.add(self.change(after, reading, 0)));
                graph.changes[place].1.push(id);
            }
            for callee in &instance.callees {
                graph.callers.entry(callee.instance).or_default().push(id);
                pending.extend(seen.insert(callee.instance).then_some(callee.instance));
            }
        }
        Ok(graph)
    }
}
