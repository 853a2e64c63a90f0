//! What is worked out once for a method, however many instances it has: above all its body in SSA form.

mod regions;
mod ssa;

use std::{
    hash::{Hash, Hasher},
    sync::{Arc, OnceLock},
};

use inferry_ir::{Body, Interner, Method, Node, Op, Operand, Term, Universe};

use smallvec::SmallVec;

use crate::lattice::Value;

/// Methods with the same digest have the same id, whichever worlds they are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct MethodId(u32);

pub(crate) struct Methods {
    universe: Arc<Universe>,
    known: Interner<ByContent, Known>,
}

/// Equal when the methods' digests are, which would take longer to compute.
struct ByContent {
    method: Arc<Method>,
    universe: Arc<Universe>,
}

impl Hash for ByContent {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.method.quick_hash(&self.universe).hash(state);
    }
}

impl PartialEq for ByContent {
    fn eq(&self, other: &Self) -> bool {
        self.method.is_same(&self.universe, &other.method)
    }
}

impl Eq for ByContent {}

pub(crate) struct Known {
    /// The first such method that was met. Its location may be another world's.
    pub method: Arc<Method>,
    pub role: Role,
    prepared: OnceLock<Option<Prepared>>,
}

/// What a method is to the heuristics, which go by its function's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// Selects a field by a name that is nearly always constant.
    Property,
    /// Reads or writes an element, or iterates: a constant index tells nothing about a mutable array.
    Element,
    /// An operator, where constants matter only if they must be promoted.
    Arithmetic,
    /// Asks inference for a call's return type.
    ReturnType,
    /// Asks whether some method takes every call of a signature.
    HasMethod,
}

impl Methods {
    pub fn new(universe: Arc<Universe>) -> Self {
        Self { universe, known: Interner::default() }
    }

    pub fn intern(&self, method: &Arc<Method>) -> MethodId {
        let content = ByContent { method: method.clone(), universe: self.universe.clone() };
        MethodId(self.known.intern(content, |_| Known {
            method: method.clone(),
            role: Role::of(&self.universe, method),
            prepared: OnceLock::new(),
        }))
    }

    #[inline]
    pub fn get(&self, id: MethodId) -> &Known {
        &self.known.get(id.0).1
    }

    pub fn count(&self) -> usize {
        self.known.count()
    }
}

impl Role {
    fn of(universe: &Universe, method: &Method) -> Self {
        let namespace = match universe[method.head.namespace] {
            Node::Namespace { name, parent: Some(Term::BASE | Term::CORE) | None } => universe.as_symbol(name),
            _ => None,
        };
        match universe.as_symbol(method.head.name).unwrap_or_default() {
            "getproperty" | "setproperty!" => Self::Property,
            "getindex" | "setindex!" | "iterate" => Self::Element,
            "+" | "-" | "*" | "==" | "!=" | "<=" | ">=" | "<" | ">" | "<<" | ">>" => Self::Arithmetic,
            "return_type" if namespace == Some("Compiler") && method.head.argument_count <= 3 => Self::ReturnType,
            "_hasmethod" if method.head.namespace == Term::CORE => Self::HasMethod,
            _ => Self::Ordinary,
        }
    }
}

impl Known {
    /// None if the method has no body of its own.
    pub fn prepared(&self, universe: &Universe) -> Option<&Prepared> {
        let prepare = || Some(Prepared::new(&self.method.source(universe)?.body, self.method.head.argument_count));
        self.prepared.get_or_init(prepare).as_ref()
    }
}

/// A body without slots, its blocks in reverse postorder, and the side tables that inference needs.
pub(crate) struct Prepared {
    pub body: Body,
    pub argument_count: u32,
    /// For each instruction, the block that an exception there goes to. Empty if there are no regions.
    handlers: Vec<Option<u32>>,
    /// For each value, where its entries in `user_blocks` end.
    user_ends: Vec<u32>,
    /// The block of each use. A phi uses its operand at the end of the predecessor.
    user_blocks: Vec<u32>,
    /// Each `Upsilon` with a `PhiC` that it sets, sorted.
    upsilons: Vec<(u32, u32)>,
    /// For each block, the edges into it: the block that each leaves, and its position among that block's targets.
    entries: Vec<SmallVec<(u32, u32), 2>>,
    /// Whether every loop is entered through one block only.
    pub reducible: bool,
}

impl Prepared {
    fn new(source: &Body, argument_count: u32) -> Self {
        let body = crate::mandatory::forward_called_loads(ssa::convert(source));
        let handlers = regions::handlers(&body);
        let mut entries = vec![SmallVec::new(); body.block_count() as usize];
        for block in 0..body.block_count() {
            body.successors(block)
                .zip(0..)
                .for_each(|(target, position)| entries[target as usize].push((block, position)));
        }
        let reducible = (0..body.block_count()).all(|header| is_only_entry(&entries, header));
        let (user_ends, user_blocks, upsilons) = Default::default();
        let mut prepared =
            Self { body, argument_count, handlers, user_ends, user_blocks, upsilons, entries, reducible };
        let mut uses = Vec::with_capacity(prepared.body.all_operands().len());
        for block in 0..prepared.body.block_count() {
            for index in prepared.body.block(block) {
                let (op, mut user) = (prepared.body.instruction(index).op, block);
                for &operand in prepared.body.operands(index) {
                    match (op, operand) {
                        (Op::Phi, Operand::Block(predecessor)) => user = predecessor,
                        (Op::PhiC, Operand::Result(upsilon)) => prepared.upsilons.push((upsilon, index)),
                        _ => uses.extend(prepared.value(operand).map(|value| (value, user))),
                    }
                }
                if op == Op::PhiC {
                    uses.push((argument_count + index, block));
                }
            }
        }
        uses.sort_unstable();
        prepared.upsilons.sort_unstable();
        let mut end = 0;
        for value in 0..prepared.value_count() as u32 {
            end += uses[end..].iter().take_while(|it| it.0 == value).count();
            prepared.user_ends.push(end as u32);
        }
        prepared.user_blocks = uses.into_iter().map(|(_, block)| block).collect();
        prepared
    }

    #[inline]
    pub fn entries(&self, block: u32) -> &[(u32, u32)] {
        &self.entries[block as usize]
    }

    /// Whether exceptions go to the block.
    pub fn is_handler(&self, block: u32) -> bool {
        let is_enter = |from: u32| self.body.instruction(self.body.block(from).end - 1).op == Op::Enter;
        self.entries(block).iter().any(|&(from, position)| position == 1 && is_enter(from))
    }

    fn value_count(&self) -> usize {
        self.argument_count as usize + self.body.instructions().len()
    }

    #[inline]
    pub fn value(&self, operand: Operand) -> Option<Value> {
        match operand {
            Operand::Argument(index) => Some(index),
            Operand::Result(index) => Some(self.argument_count + index),
            _ => None,
        }
    }

    /// The block of each use of a value.
    #[inline]
    pub fn users(&self, value: Value) -> &[u32] {
        let start = value.checked_sub(1).map_or(0, |before| self.user_ends[before as usize]);
        &self.user_blocks[start as usize..self.user_ends[value as usize] as usize]
    }

    #[inline]
    pub fn handler(&self, instruction: u32) -> Option<u32> {
        self.handlers.get(instruction as usize).copied().flatten()
    }

    /// The `PhiC`s that an `Upsilon` sets.
    pub fn readers(&self, upsilon: u32) -> impl Iterator<Item = u32> {
        let start = self.upsilons.partition_point(|it| it.0 < upsilon);
        self.upsilons[start..].iter().take_while(move |it| it.0 == upsilon).map(|it| it.1)
    }
}

/// Whether all paths to the back edges of `header` pass through it.
fn is_only_entry(entries: &[SmallVec<(u32, u32), 2>], header: u32) -> bool {
    let sources = |block: u32| entries[block as usize].iter().map(|it| it.0);
    let mut pending: Vec<_> = sources(header).filter(|&from| from > header).collect();
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some(block) = pending.pop() {
        if block < header {
            return false;
        }
        pending.extend(sources(block).filter(|&from| from != header && seen.insert(from)));
    }
    true
}
