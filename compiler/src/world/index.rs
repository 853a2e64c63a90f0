//! Finds, among many methods of one function, the few that a call may reach.
//!
//! Each argument position is indexed by the family of the declared type. Within a family, methods that fix some of the
//! type's parameters, as `f(::Val{3})` does, are indexed by those values too.

use inferry_ir::{Node, Term, Terms, TypeName, Universe};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{family::Family, table::Defined};

/// The function and the arguments that are indexed. The third argument is the first real one of a keyword call.
const POSITIONS: usize = 8;

/// How deep inside a type its fixed parameters are looked for.
const DEEPEST_PARAMETER: usize = 4;

/// Places in the list of methods, in order.
type Places = SmallVec<u32, 4>;

/// The way to a parameter: for each level, a type's name and a position among its parameters.
type Path = SmallVec<(TypeName, usize), 2>;

#[derive(Default)]
pub(super) struct Index {
    by_key: FxHashMap<Term, u32>,
    /// For each position, the methods that declare each family there.
    declared: [FxHashMap<Family, SmallVec<Group, 1>>; POSITIONS],
    /// For each position, the methods that declare a family strictly inside each one.
    inside: [FxHashMap<Family, Places>; POSITIONS],
}

/// The methods of one family and position that fix the same parameters.
#[derive(Default)]
struct Group {
    paths: Vec<Path>,
    all: Places,
    by_values: FxHashMap<Terms, Places>,
}

impl Index {
    pub(super) fn of(universe: &Universe, methods: &[Defined]) -> Self {
        let mut index = Self::default();
        for (at, defined) in (0..).zip(methods) {
            index.by_key.insert(defined.method.head.key, at);
            let shape = universe.tuple_shape(universe.unwrapped(defined.signature));
            let positions = Family::of_signature::<POSITIONS>(universe, defined.signature);
            for (position, families) in positions.into_iter().enumerate().skip(1) {
                let (mut paths, mut values) = (Vec::new(), Terms::new());
                if let Some(&declared) = shape.and_then(|shape| shape.fixed.get(position)) {
                    fixed_parameters(universe, universe.unwrapped(declared), &mut Path::new(), &mut paths, &mut values);
                }
                for family in families {
                    let groups = index.declared[position].entry(family).or_default();
                    let group = groups.iter().position(|group| group.paths == paths).unwrap_or_else(|| {
                        groups.push(Group { paths: paths.clone(), ..Group::default() });
                        groups.len() - 1
                    });
                    groups[group].all.push(at);
                    if !paths.is_empty() {
                        groups[group].by_values.entry(values.clone()).or_default().push(at);
                    }
                    for outer in family.ancestry(universe).skip(1) {
                        index.inside[position].entry(outer).or_default().push(at);
                    }
                }
            }
        }
        index
    }

    /// The place of a `Node::Method`.
    pub(super) fn find(&self, key: Term) -> Option<u32> {
        self.by_key.get(&key).copied()
    }

    /// The places of the methods that `signature` may overlap, in order, unless it rules out none.
    pub(super) fn search(&self, universe: &Universe, signature: Term) -> Option<SmallVec<u32, 32>> {
        let required = universe.tuple_shape(universe.unwrapped(signature)).map_or(&[][..], |shape| shape.fixed);
        let families = Family::of_signature::<POSITIONS>(universe, signature);
        let mut choices: SmallVec<SmallVec<&[u32], 8>, 4> = SmallVec::new();
        for (position, (families, &argument)) in families.iter().zip(required).enumerate().skip(1) {
            // Unrelated families of types still meet in `Type{Union{}}`.
            if families.iter().any(|it| matches!(it, Family::Types(_))) && !universe.is_dispatch_leaf(argument) {
                continue;
            }
            let around = families.iter().flat_map(|family| family.ancestry(universe));
            let groups = around.filter_map(|family| self.declared[position].get(&family)).flatten();
            let inside = families.iter().filter_map(|family| self.inside[position].get(family));
            let lists = groups.map(|group| group.matching(universe, argument)).chain(inside.map(|places| &places[..]));
            choices.push(lists.collect());
        }
        choices.sort_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let (fewest, others) = choices.split_first()?;
        let mut found: SmallVec<u32, 32> = fewest.iter().copied().flatten().copied().collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|at| others.iter().all(|lists| lists.iter().any(|list| list.binary_search(at).is_ok())));
        Some(found)
    }
}

impl Group {
    /// Parameters are invariant, so an argument whose own are known can reach only the methods that have the same.
    fn matching(&self, universe: &Universe, argument: Term) -> &[u32] {
        let value = |path: &Path| {
            let (&(outermost, position), inner) = path.split_first()?;
            let first = universe.parameters_as(universe.unwrapped(argument), outermost)?[position];
            let step = |ty, &(name, position): &(TypeName, usize)| Some(universe.parameters_of(ty, name)?[position]);
            inner.iter().try_fold(first, step).filter(|&value| has_one_handle(universe, value))
        };
        match self.paths.iter().map(value).collect::<Option<Terms>>().filter(|values| !values.is_empty()) {
            Some(values) => self.by_values.get(&values).map_or(&[], |places| places),
            None => &self.all,
        }
    }
}

/// Whether every other such term that equals this one is the same handle.
fn has_one_handle(universe: &Universe, term: Term) -> bool {
    let summary = universe.summary(term);
    summary.exact && !summary.has_object && universe.is_closed(term)
}

/// Adds the parameters of `ty` that mention no variable, and the path to each.
fn fixed_parameters(universe: &Universe, ty: Term, path: &mut Path, paths: &mut Vec<Path>, values: &mut Terms) {
    let Node::Data { name, ref parameters } = universe[ty] else { return };
    for (position, &parameter) in parameters.iter().enumerate().filter(|_| name != TypeName::TUPLE) {
        path.push((name, position));
        if has_one_handle(universe, parameter) {
            paths.push(path.clone());
            values.push(parameter);
        } else if path.len() < DEEPEST_PARAMETER {
            fixed_parameters(universe, parameter, path, paths, values);
        }
        path.pop();
    }
}
