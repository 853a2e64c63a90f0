//! Method tables: a world's methods, grouped by the type of the function that they belong to.

use std::sync::{Arc, OnceLock};

use inferry_ir::{Digest, Method, Node, Term, TypeKind, TypeName, Universe, Variable};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A set of values that one type name describes: its instances, or the types that are its subtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Values(TypeName),
    Types(TypeName),
}

type Families = SmallVec<[Family; 2]>;

impl Family {
    /// Adds families that together contain `ty`, which is in the scope of `variables`.
    fn collect(universe: &Universe, ty: Term, variables: &[Variable], make: fn(TypeName) -> Self, into: &mut Families) {
        let of_values = make(TypeName::ANY) == Self::Values(TypeName::ANY);
        inferry_ir::recurse(|| match universe[ty] {
            Node::Data { name: TypeName::TYPE, ref parameters } if of_values => {
                Self::collect(universe, parameters[0], variables, Self::Types, into);
            }
            Node::Data { .. } if ty.is_kind() && of_values => into.push(Self::Types(TypeName::ANY)),
            Node::Data { name, .. } if !ty.is_kind() && name != TypeName::TYPE => into.push(make(name)),
            Node::Union(ref members) => {
                members.iter().for_each(|&it| Self::collect(universe, it, variables, make, into))
            }
            Node::Where { .. } => {
                let (inner, body) = universe.unwrap(ty);
                Self::collect(universe, body, &[variables, &inner].concat(), make, into);
            }
            Node::Bound(index) if (index as usize) < variables.len() => {
                let at = variables.len() - 1 - index as usize;
                Self::collect(universe, variables[at].upper, &variables[..at], make, into);
            }
            _ => into.push(make(TypeName::ANY)),
        });
    }

    /// The families of a signature's first few elements. An element that is never there has none.
    fn of_signature<const N: usize>(universe: &Universe, signature: Term) -> [Families; N] {
        let (variables, body) = universe.unwrap(signature);
        let shape = universe.tuple_shape(body);
        std::array::from_fn(|position| {
            let mut families = Families::new();
            if let Some(ty) = shape.map_or(Some(Term::ANY), |shape| shape.element(position)) {
                Self::collect(universe, ty, &variables, Self::Values, &mut families);
            }
            families
        })
    }

    /// This family and all that contain it.
    fn ancestry(self, universe: &Universe) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |&family| match family {
            Self::Values(name) => universe.super_name(name).map(Self::Values),
            Self::Types(name) => Some(universe.super_name(name).map_or(Self::Values(TypeName::ANY), Self::Types)),
        })
    }

    /// Whether no other family lies inside this one.
    fn is_leaf(self, universe: &Universe) -> bool {
        let (Self::Values(name) | Self::Types(name)) = self;
        universe.head(name).kind != TypeKind::Abstract
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableKey {
    overlay: Option<Term>,
    callee: Family,
}

impl TableKey {
    /// The tables that a `Node::Method` belongs in.
    pub(super) fn of_method(universe: &Universe, method: Term) -> SmallVec<[Self; 2]> {
        let Node::Method { table: overlay, signature } = universe[method] else { return SmallVec::new() };
        let [callees] = Family::of_signature(universe, signature);
        let mut keys = SmallVec::new();
        for key in callees.into_iter().map(|callee| Self { overlay, callee }) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    /// The tables that hold every method that a call can reach, unless too little is known of its function.
    pub(crate) fn of_call(universe: &Universe, overlay: Option<Term>, signature: Term) -> Option<SmallVec<[Self; 8]>> {
        let [callees] = Family::of_signature(universe, signature);
        let function = universe.tuple_shape(universe.unwrapped(signature))?.element(0)?;
        let one_type = universe.as_singleton_type(function).is_some_and(|ty| universe.summary(ty).loose == 0);
        let mut keys = SmallVec::new();
        for callee in callees {
            if !one_type && !callee.is_leaf(universe) {
                return None;
            }
            for key in callee.ancestry(universe).map(|callee| Self { overlay, callee }) {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        Some(keys)
    }
}

/// A method, and when it was defined.
#[derive(Clone)]
pub(crate) struct Defined {
    pub method: Arc<Method>,
    /// The id of the first world that had it.
    pub world: Digest,
    /// That world's age and the method's position in its module. Of methods with equal signatures the later wins.
    pub rank: (u32, u32),
}

pub(crate) struct Table {
    /// Tables with the same serial have the same content.
    pub serial: u64,
    methods: Vec<Defined>,
    /// Pairs of `Node::Method`s whose first is in this table.
    pub outranks: FxHashSet<(Term, Term)>,
    index: OnceLock<Index>,
    by_key: OnceLock<FxHashMap<Term, u32>>,
}

/// The function and the arguments that are indexed. The third argument is the first real one of a keyword call.
const POSITIONS: usize = 4;

/// Tables up to this size are searched one method after another.
const SMALL: usize = 4;

/// For each position, which methods declare each family there, and which declare one strictly inside it.
#[derive(Default)]
struct Index {
    declared: [FxHashMap<Family, Vec<u32>>; POSITIONS],
    inside: [FxHashMap<Family, Vec<u32>>; POSITIONS],
}

impl Table {
    pub(super) fn new(serial: u64, methods: Vec<Defined>, outranks: FxHashSet<(Term, Term)>) -> Self {
        Self { serial, methods, outranks, index: OnceLock::new(), by_key: OnceLock::new() }
    }

    pub(super) fn methods(&self) -> &[Defined] {
        &self.methods
    }

    pub(super) fn find(&self, key: Term) -> Option<&Defined> {
        let by_key = self.by_key.get_or_init(|| self.methods.iter().map(|it| it.method.head.key).zip(0..).collect());
        by_key.get(&key).map(|&at| &self.methods[at as usize])
    }

    /// Adds every method that `signature` may overlap, and some that it does not.
    pub(crate) fn candidates<'t>(&'t self, universe: &Universe, signature: Term, into: &mut Vec<&'t Defined>) {
        if self.methods.len() <= SMALL {
            return into.extend(&self.methods);
        }
        let index = self.index.get_or_init(|| Index::of(universe, &self.methods));
        let required = universe.tuple_shape(universe.unwrapped(signature)).map_or(&[][..], |shape| shape.fixed);
        let families = Family::of_signature::<POSITIONS>(universe, signature);
        let mut choices: SmallVec<[SmallVec<[&[u32]; 8]>; POSITIONS]> = SmallVec::new();
        for (position, families) in families.iter().enumerate().take(required.len()).skip(1) {
            // Unrelated families of types still meet in `Type{Union{}}`.
            if families.iter().any(|it| matches!(it, Family::Types(_)))
                && !universe.is_dispatch_leaf(required[position])
            {
                continue;
            }
            let around = families.iter().flat_map(|family| family.ancestry(universe));
            let inside = families.iter().filter_map(|family| index.inside[position].get(family));
            let lists = around.filter_map(|family| index.declared[position].get(&family)).chain(inside);
            choices.push(lists.map(Vec::as_slice).collect());
        }
        choices.sort_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let Some((fewest, others)) = choices.split_first() else { return into.extend(&self.methods) };
        let mut found: SmallVec<[u32; 32]> = fewest.iter().copied().flatten().copied().collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|at| others.iter().all(|lists| lists.iter().any(|list| list.binary_search(at).is_ok())));
        into.extend(found.iter().map(|&at| &self.methods[at as usize]));
    }
}

impl Index {
    fn of(universe: &Universe, methods: &[Defined]) -> Self {
        let mut index = Self::default();
        for (at, defined) in (0..).zip(methods) {
            let positions = Family::of_signature::<POSITIONS>(universe, defined.method.signature(universe));
            for (position, families) in positions.into_iter().enumerate().skip(1) {
                for family in families {
                    index.declared[position].entry(family).or_default().push(at);
                    for outer in family.ancestry(universe).skip(1) {
                        index.inside[position].entry(outer).or_default().push(at);
                    }
                }
            }
        }
        index
    }
}
