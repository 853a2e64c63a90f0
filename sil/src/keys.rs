//! The cache key of each function: a digest of its text and of the transparent functions that it reaches.
//! Source locations and archetype ids are left out, so moving or recompiling code changes no key.

use inferry_ir::{Digest, Digester};
use memchr::memmem::Finder;
use petgraph::{Graph, algo::kosaraju_scc, graph::NodeIndex};
use rustc_hash::FxHashMap;

use crate::{
    module::{Function, Outline, body_of},
    scan,
};

/// None for a function that names no transparent one, and so stays as it is.
pub(crate) fn keys(outline: &Outline) -> Vec<Option<Digest>> {
    let functions = &outline.functions;
    let mut graph = Graph::<(), ()>::with_capacity(functions.len(), 4 * functions.len());
    functions.iter().for_each(|_| _ = graph.add_node(()));
    for (from, function) in functions.iter().enumerate() {
        let mut named: Vec<u32> = outline.transparent_in(body_of(function.text)).collect();
        named.sort_unstable();
        named.dedup();
        named.into_iter().for_each(|to| _ = graph.add_edge(NodeIndex::new(from), to.into(), ()));
    }
    let mut common = Digester::new("SIL module");
    common.bytes(inferry_compiler::VERSION.as_bytes());
    for (name, hidden) in &outline.aliases.hiding {
        common.bytes(name.as_bytes()).number(hidden.lowered.into()).number(hidden.existential.into());
    }
    let (common, varying) = (common.finish(), [", loc ", ", scope ", "@opened(", ", uuid "].map(Finder::new));

    // Functions that name each other share a group, which comes after the groups that it names.
    let mut keys = vec![None; functions.len()];
    let has_work = |node| graph.neighbors(node).next().is_some();
    for group in kosaraju_scc(&graph) {
        if !has_work(group[0]) && !functions[group[0].index()].is_transparent {
            continue;
        }
        let own: Vec<Digest> = group.iter().map(|node| digest(&functions[node.index()], &varying)).collect();
        let named = group.iter().flat_map(|&node| graph.neighbors(node)).filter_map(|node| keys[node.index()]);
        let mut parts: Vec<Digest> = named.chain(own.iter().copied()).collect();
        parts.sort_unstable();
        let mut shared = Digester::new("SIL group");
        parts.into_iter().for_each(|part| _ = shared.digest(part));
        let shared = shared.digest(common).finish();
        for (node, own) in group.iter().zip(own) {
            keys[node.index()] = Some(Digester::new("SIL function").digest(shared).digest(own).finish());
        }
    }
    graph.node_indices().map(|node| keys[node.index()].filter(|_| has_work(node))).collect()
}

fn digest(function: &Function, varying: &[Finder]) -> Digest {
    if varying.iter().all(|finder| finder.find(function.text.as_bytes()).is_none()) {
        return Digest::of(function.text.as_bytes());
    }
    let (mut digester, mut ordinals) = (Digester::new("SIL without locations"), FxHashMap::default());
    for line in function.statements() {
        let (code, location) = scan::split_location(scan::code(line));
        let code = scan::map_archetype_ids(code, |id| {
            let next = ordinals.len();
            ordinals.entry(id.to_owned()).or_insert(next).to_string()
        });
        digester.bytes(code.as_bytes()).number(location.is_empty().into());
    }
    digester.finish()
}
