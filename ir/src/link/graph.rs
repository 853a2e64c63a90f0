//! Which of a batch's types, and the terms in their definitions, refer to which. Terms are vertices too, so that
//! a term that many definitions share is visited once.

use petgraph::{Graph, algo::kosaraju_scc, graph::NodeIndex};
use rustc_hash::FxHashMap;

use crate::Term;

#[derive(Clone, Copy)]
pub(super) enum Vertex {
    /// By its position in the batch.
    Type(usize),
    Term(Term),
}

/// The groups of vertices that lead to each other, among the first `types` types and all that they lead to.
/// A group comes after those that it leads to. `follow` lists a vertex's successors.
pub(super) fn groups(types: usize, mut follow: impl FnMut(Vertex, &mut Vec<Vertex>)) -> Vec<Vec<Vertex>> {
    let mut graph = Graph::<Vertex, ()>::with_capacity(types, types);
    (0..types).for_each(|index| _ = graph.add_node(Vertex::Type(index)));
    let mut terms = FxHashMap::default();
    let mut successors = Vec::new();
    let mut next = 0;
    while next < graph.node_count() {
        let from = NodeIndex::new(next);
        follow(graph[from], &mut successors);
        for successor in successors.drain(..) {
            let to = match successor {
                Vertex::Type(index) => NodeIndex::new(index),
                Vertex::Term(term) => *terms.entry(term).or_insert_with(|| graph.add_node(successor)),
            };
            graph.add_edge(from, to, ());
        }
        next += 1;
    }
    kosaraju_scc(&graph).into_iter().map(|group| group.into_iter().map(|index| graph[index]).collect()).collect()
}
