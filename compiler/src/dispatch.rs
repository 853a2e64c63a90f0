//! Which methods a call can reach.
//!
//! A lookup is remembered with the versions of the tables that it read. It serves the worlds that share those tables,
//! or have added only methods that the call cannot reach.

use std::{
    cell::Cell,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, AtomicU64, Ordering},
    },
};

use inferry_ir::{Digester, Flags, Interner, Method, Node, Overlap, StaticParameter, Term, Terms, Universe};
use smallvec::SmallVec;

use crate::{
    Read, World,
    prepare::{MethodId, Methods},
    world::{Defined, Table, TableKey, Version},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    /// The call's tuple type.
    pub signature: Term,
    pub overlay: Option<Term>,
    /// With more matches than this the lookup gives up.
    pub limit: u32,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Match {
    pub method: MethodId,
    /// Contains the calls of the query that this method takes.
    pub signature: Term,
    /// As `signature` alone settles them.
    pub static_parameters: Arc<[StaticParameter]>,
    /// Whether the method applies to every call of the query, though a more specific one may take some.
    pub covers: bool,
}

#[derive(Default, PartialEq)]
pub(crate) struct Matches {
    /// Most specific first.
    pub matches: SmallVec<Match, 1>,
    /// There are too many matches to list, or too little is known of the function or of a signature.
    pub gave_up: bool,
    /// Some call may have several methods and no most specific one.
    pub ambiguous: bool,
}

impl Matches {
    /// Whether no call of the query can fail for want of a method.
    pub fn always_dispatches(&self) -> bool {
        !self.ambiguous && self.matches.iter().any(|it| it.covers)
    }
}

pub(crate) struct Lookup {
    pub query: Query,
    pub outcome: Matches,
    /// Each table that could have held a match.
    pub tables: Box<[(TableKey, Version)]>,
    /// The serial of the last world that it was seen to hold in.
    holds_in: AtomicU64,
    older: Option<LookupId>,
    read: OnceLock<Box<Read>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LookupId(u32);

impl LookupId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How many earlier outcomes of a query are tried before it is run again.
const VERSIONS_TRIED: usize = 8;

#[derive(Default)]
pub(crate) struct Dispatcher {
    /// For each query, 1 + the index of its newest lookup.
    newest: Interner<Query, AtomicU32>,
    lookups: boxcar::Vec<Lookup>,
}

impl Dispatcher {
    #[inline]
    pub fn get(&self, id: LookupId) -> &Lookup {
        &self.lookups[id.0 as usize]
    }

    pub fn count(&self) -> usize {
        self.lookups.count()
    }

    pub fn lookup(&self, universe: &Universe, methods: &Methods, world: &World, query: Query) -> LookupId {
        let newest = &self.newest.get(self.newest.intern(query, |_| AtomicU32::new(0))).1;
        let older = newest.load(Ordering::Acquire).checked_sub(1).map(LookupId);
        let mut versions = std::iter::successors(older, |&id| self.get(id).older).take(VERSIONS_TRIED);
        if let Some(id) = versions.find(|&id| self.get(id).stands_in(universe, world)) {
            return id;
        }
        let keys = |overlay| TableKey::of_call(universe, overlay, query.signature);
        let layers: Option<SmallVec<_, 2>> = query.overlay.map(Some).into_iter().chain([None]).map(keys).collect();
        let version = |key| world.table(key).map_or(Version::EMPTY, |table| table.version);
        let tables = layers.iter().flatten().flatten().map(|&key| (key, version(key))).collect();
        let outcome = layers.and_then(|layers| search(universe, methods, world, query, &layers));
        let outcome = outcome.unwrap_or(Matches { gave_up: true, ..Matches::default() });
        let holds_in = AtomicU64::new(world.serial());
        let index = self.lookups.push(Lookup { query, outcome, tables, holds_in, older, read: OnceLock::new() }) as u32;
        newest.store(index + 1, Ordering::Release);
        LookupId(index)
    }
}

impl Lookup {
    /// Whether the world is known to give the same outcome, without a search.
    #[inline]
    pub fn stands_in(&self, universe: &Universe, world: &World) -> bool {
        if self.holds_in.load(Ordering::Relaxed) == world.serial() {
            return true;
        }
        let stands = self.tables.iter().all(|&(key, read)| match world.table(key) {
            None => read == Version::EMPTY,
            Some(table) => {
                table.version == read
                    || world.descends_from(read)
                        && table.last_change(universe, self.query.signature, read.age, |it| it.rank.0) == read.age
            }
        });
        if stands {
            self.holds_in.store(world.serial(), Ordering::Relaxed);
        }
        stands
    }

    /// Whether it was just seen to stand in the world, and nothing that it read there is younger than `age`.
    pub fn is_unchanged_since(&self, world: &World, age: u32) -> bool {
        self.holds_in.load(Ordering::Relaxed) == world.serial() && self.tables.iter().all(|it| it.1.age <= age)
    }

    /// The query as a term, and a digest that covers the outcome.
    pub fn as_read(&self, universe: &Universe, methods: &Methods) -> Read {
        **self.read.get_or_init(|| {
            let Query { signature, overlay, limit } = self.query;
            let parts: Terms = [signature, universe.int(limit.into())].into_iter().chain(overlay).collect();
            let mut digester = Digester::new("lookup");
            digester.number(self.outcome.gave_up.into()).number(self.outcome.ambiguous.into());
            for found in &self.outcome.matches {
                digester.digest(methods.get(found.method).method.digest(universe));
            }
            Box::new(Read { question: universe.svec(&parts), outcome: digester.finish() })
        })
    }
}

struct Candidate<'w> {
    defined: &'w Defined,
    declared: Term,
    overlap: Overlap,
    /// Whether the method is for one concrete call, spelt in the only way. No two such methods overlap.
    is_single: bool,
}

/// Searches each layer of tables in turn, until one has a method for every call.
fn search(
    universe: &Universe,
    methods: &Methods,
    world: &World,
    query: Query,
    layers: &[SmallVec<TableKey, 8>],
) -> Option<Matches> {
    let mut outcome = Matches::default();
    for keys in layers {
        let tables: SmallVec<&Table, 4> = keys.iter().filter_map(|&key| world.table(key)).collect();
        let order = Specificity { universe, tables: &tables, undecided: Cell::new(false) };
        let reachable = order.reachable(query)?;
        let (sorted, ambiguous) = order.sort(reachable);
        if order.undecided.get() {
            return None;
        }
        outcome.ambiguous |= ambiguous;
        let found = |it: Candidate| Match::new(universe, methods, &it.defined.method, it.overlap);
        outcome.matches.extend(sorted.into_iter().map(found));
        if outcome.matches.iter().any(|it| it.covers) {
            break;
        }
    }
    (outcome.matches.len() <= query.limit as usize).then_some(outcome)
}

struct Specificity<'a, 'w> {
    universe: &'a Universe,
    tables: &'a [&'w Table],
    /// Whether subtyping gave up on some comparison.
    undecided: Cell<bool>,
}

impl<'w> Specificity<'_, 'w> {
    fn is_subtype(&self, a: Term, b: Term) -> bool {
        let answer = self.universe.decide_subtype(a, b);
        self.undecided.update(|undecided| undecided || answer.is_none());
        answer == Some(true)
    }

    /// Whether `a` takes the calls that both methods apply to.
    fn beats(&self, a: &Candidate, b: &Candidate) -> bool {
        let pair = (a.defined.method.head.key, b.defined.method.head.key);
        let outranks = |pair| self.tables.iter().any(|table| table.outranks(pair));
        outranks(pair)
            || self.is_subtype(a.declared, b.declared)
                && !outranks((pair.1, pair.0))
                && (a.defined.rank > b.defined.rank || !self.is_subtype(b.declared, a.declared))
    }

    /// Whether `a` applies to all the calls of the query that `b` applies to.
    fn contains(&self, a: &Candidate, b: &Candidate) -> bool {
        a.overlap.covers || !b.overlap.covers && self.is_subtype(b.overlap.signature, a.declared)
    }

    /// The methods that apply to some call of the query and do not lose all such calls to one other method.
    fn reachable(&self, query: Query) -> Option<Vec<Candidate<'w>>> {
        let universe = self.universe;
        let mut defined = Vec::new();
        self.tables.iter().for_each(|table| table.candidates(universe, query.signature, &mut defined));
        if self.tables.len() > 1 {
            defined.sort_unstable_by_key(|it| it.rank);
            defined.dedup_by_key(|it| it.rank);
        }
        let (mut candidates, mut leaves) = (Vec::new(), 0);
        for defined in defined {
            let declared = defined.signature;
            let Some(overlap) = universe.overlap(query.signature, declared) else { continue };
            // Nothing is more specific than a method for one concrete call, so each of these will be a match.
            let is_leaf = universe.is_dispatch_tuple(declared);
            leaves += u32::from(is_leaf);
            if leaves > query.limit || overlap.undecided || defined.method.head.flags.contains(Flags::APPROXIMATE) {
                return None;
            }
            let summary = universe.summary(declared);
            let is_single = is_leaf && summary.exact && !summary.has_object;
            candidates.push(Candidate { defined, declared, overlap, is_single });
        }
        if candidates.iter().all(|it| it.is_single) {
            return Some(candidates);
        }
        let (mut kept, mut count) = (Vec::with_capacity(candidates.len()), 0);
        for (at, candidate) in candidates.iter().enumerate() {
            let hides = |(other_at, other): (usize, &Candidate)| {
                other_at != at
                    && !(other.is_single && candidate.is_single)
                    && self.contains(other, candidate)
                    && self.beats(other, candidate)
            };
            let is_kept = !candidates.iter().enumerate().any(hides);
            count += u32::from(is_kept);
            if count > query.limit.max(2) {
                return None;
            }
            kept.push(is_kept);
        }
        // Specificity is not transitive, and methods that beat each other in a ring would all be gone by now.
        let mut covering = candidates.iter().zip(&kept).filter(|(it, _)| it.overlap.covers).peekable();
        if covering.peek().is_some() && covering.all(|(_, kept)| !kept) || count == 0 && !candidates.is_empty() {
            return None;
        }
        Some(candidates.into_iter().zip(kept).filter_map(|(it, kept)| kept.then_some(it)).collect())
    }

    /// Puts the more specific first, drops the methods that an ambiguity keeps from ever being called, and says
    /// whether there is an ambiguity. Ties are broken by content, not by the order of definition.
    fn sort(&self, mut unsorted: Vec<Candidate<'w>>) -> (Vec<Candidate<'w>>, bool) {
        if unsorted.len() <= 1 {
            return (unsorted, false);
        }
        let universe = self.universe;
        unsorted.sort_by(|a, b| universe.compare(a.declared, b.declared));
        if unsorted.iter().all(|it| it.is_single) {
            return (unsorted, false);
        }
        let (mut sorted, mut ambiguous) = (Vec::with_capacity(unsorted.len()), false);
        while !unsorted.is_empty() {
            let unbeaten = |at: &usize| {
                !unsorted.iter().enumerate().any(|(other_at, other)| {
                    other_at != *at
                        && !(other.is_single && unsorted[*at].is_single)
                        && self.beats(other, &unsorted[*at])
                })
            };
            let next = (0..unsorted.len()).find(unbeaten);
            ambiguous |= next.is_none();
            sorted.push(unsorted.remove(next.unwrap_or(0)));
        }
        let mut never_called = vec![false; sorted.len()];
        for (later_at, later) in sorted.iter().enumerate() {
            for (earlier_at, earlier) in
                sorted[..later_at].iter().enumerate().filter(|(_, it)| !(it.is_single && later.is_single))
            {
                let shared = universe.intersect(earlier.overlap.signature, later.overlap.signature);
                let settles = |third: &Candidate| {
                    self.is_subtype(shared, third.declared) && self.beats(third, earlier) && self.beats(third, later)
                };
                if shared == Term::BOTTOM || self.beats(earlier, later) || sorted[..earlier_at].iter().any(settles) {
                    continue;
                }
                ambiguous = true;
                if sorted.len() == 2 {
                    never_called[later_at] = self.contains(earlier, later);
                    never_called[earlier_at] = self.contains(later, earlier);
                }
            }
        }
        (sorted.into_iter().zip(never_called).filter_map(|(it, never)| (!never).then_some(it)).collect(), ambiguous)
    }
}

impl Match {
    pub fn new(universe: &Universe, methods: &Methods, method: &Arc<Method>, overlap: Overlap) -> Self {
        let Overlap { signature, static_parameters, covers, .. } = overlap;
        let static_parameters = match covers {
            _ if static_parameters.is_empty() => Arc::default(),
            true => static_parameters.into(),
            false => settle(universe, method, signature),
        };
        Self { method: methods.intern(method), signature, static_parameters, covers }
    }
}

/// What a signature says about a method's static parameters.
pub(crate) fn settle(universe: &Universe, method: &Method, signature: Term) -> Arc<[StaticParameter]> {
    let declared = method.signature(universe);
    let unknown = StaticParameter::Within { lower: Term::BOTTOM, upper: Term::ANY, always_defined: false };
    match universe.overlap(signature, declared) {
        Some(overlap) => overlap.static_parameters.into(),
        None => universe.unwrap(declared).0.iter().map(|_| unknown).collect(),
    }
}

pub(crate) fn is_settled(parameters: &[StaticParameter]) -> bool {
    parameters.iter().all(|it| matches!(it, StaticParameter::Known(_)))
}

/// The values of the static parameters, if all are known.
pub(crate) fn known_values(parameters: &[StaticParameter]) -> Option<Terms> {
    parameters.iter().map(|it| if let StaticParameter::Known(value) = *it { Some(value) } else { None }).collect()
}

/// The declared type of the argument at `position`, unless it mentions a static parameter.
pub(crate) fn declared_type(universe: &Universe, method: &Method, position: usize) -> Option<Term> {
    let shape = universe.tuple_shape(universe.unwrapped(method.signature(universe)))?;
    shape.element(position).filter(|&ty| universe.is_closed(ty))
}

/// Whether the method asks not to be specialised on the argument at `position` of a call.
pub(crate) fn is_unspecialized(method: &Method, position: usize) -> bool {
    let bit = position.min(method.head.argument_count as usize - 1).wrapping_sub(1);
    bit < 32 && method.head.unspecialized >> bit & 1 == 1
}

/// `signature` with the declared types for the arguments that the method is not specialised on.
pub(crate) fn unspecialize(universe: &Universe, method: &Method, signature: Term) -> Term {
    let (variables, body) = universe.unwrap(signature);
    let Some(shape) = universe.tuple_shape(body).filter(|_| method.head.unspecialized != 0) else { return signature };
    let general = |position, own| {
        declared_type(universe, method, position).filter(|_| is_unspecialized(method, position)).unwrap_or(own)
    };
    let mut elements: Terms = shape.fixed.iter().enumerate().map(|(position, &ty)| general(position, ty)).collect();
    if let Some(element) = shape.repeated {
        elements.push(universe.intern(Node::Vararg { element: general(elements.len(), element), count: shape.count }));
    }
    universe.rewrap(&variables, universe.tuple_type(&elements))
}
