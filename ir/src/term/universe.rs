//! The owner of all terms and type definitions.

use std::{ops::Index, sync::OnceLock};

use once_cell::race::OnceBox;

use super::{Node, Summary, Term};
use crate::{Digest, Digester, Interner, Layout, TypeDefinition, TypeHead, TypeName, supervision};

/// Shared between threads and only ever added to. Its memory is reclaimed by replacing it with a new one.
pub struct Universe {
    terms: Interner<Node, Memo>,
    names: Interner<Digest, Named>,
    /// How deep a term from outside may be.
    pub max_nesting: u32,
}

/// Facts about a term that are worked out at most once. Those that most terms never need are out of line, since the
/// speed of a cold compile depends on how much memory it touches.
struct Memo {
    summary: Summary,
    digest: OnceBox<Digest>,
    of_type: OnceBox<TypeMemo>,
}

#[derive(Default)]
pub(crate) struct TypeMemo {
    pub(crate) supertype: Lazy<Term>,
    pub(crate) singleton_type: Lazy<Term>,
    pub(crate) sole_instance: Lazy<Option<Term>>,
    pub(crate) is_bits: Lazy<bool>,
    pub(crate) layout: Lazy<Option<Box<Layout>>>,
    pub(crate) field_types: Lazy<Option<Box<[Term]>>>,
}

/// A value that is computed outside any lock, since computing it may ask for other such values.
pub(crate) struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    #[inline]
    pub(crate) fn get_or_compute(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            let value = compute();
            self.0.get_or_init(|| value)
        })
    }
}

pub(crate) struct Named {
    head: TypeHead,
    definition: OnceLock<TypeDefinition>,
    pub(crate) lineage: Lazy<Box<[TypeName]>>,
    pub(crate) wrapper: Lazy<Term>,
    as_term: Lazy<Term>,
}

impl Default for Universe {
    /// A universe with the built-in types and values, which the constants on [`Term`] and [`TypeName`] name.
    fn default() -> Self {
        let universe = Self { terms: Interner::default(), names: Interner::default(), max_nesting: crate::MAX_NESTING };
        super::known::populate(&universe);
        universe
    }
}

impl Index<Term> for Universe {
    type Output = Node;

    #[inline]
    fn index(&self, term: Term) -> &Node {
        &self.terms.get(term.0).0
    }
}

impl Universe {
    /// Interns `node` as it is. The caller owes the invariants stated on [`Node`]; the constructors such as
    /// [`Universe::union`] and [`Universe::tuple_type`] establish them.
    pub fn intern(&self, node: Node) -> Term {
        supervision::poll();
        Term(self.terms.intern(node, |node| {
            node.for_each_child(|_| supervision::charge(size_of::<Term>()));
            Memo { summary: Summary::of(self, node), digest: OnceBox::new(), of_type: OnceBox::new() }
        }))
    }

    #[inline]
    pub fn summary(&self, term: Term) -> &Summary {
        &self.memo(term).summary
    }

    #[inline]
    fn memo(&self, term: Term) -> &Memo {
        &self.terms.get(term.0).1
    }

    #[inline]
    pub(crate) fn type_memo(&self, ty: Term) -> &TypeMemo {
        self.memo(ty).of_type.get_or_init(Box::default)
    }

    #[inline]
    pub(crate) fn name_memo(&self, name: TypeName) -> &Named {
        &self.names.get(name.0).1
    }

    pub fn term_count(&self) -> usize {
        self.terms.count()
    }

    /// Introduces a type name. `identity` must cover the head and the definition to come. A name can be used in
    /// terms at once, which lets definitions refer to each other, but must be defined before it is examined.
    pub fn declare(&self, identity: Digest, head: TypeHead) -> TypeName {
        TypeName(self.names.intern(identity, |_| Named {
            head,
            definition: OnceLock::new(),
            lineage: Lazy::default(),
            wrapper: Lazy::default(),
            as_term: Lazy::default(),
        }))
    }

    /// Completes a declaration. A second definition is ignored: with the same identity it is the same.
    pub fn define(&self, name: TypeName, definition: TypeDefinition) {
        self.names.get(name.0).1.definition.get_or_init(|| definition);
    }

    #[inline]
    pub fn head(&self, name: TypeName) -> &TypeHead {
        &self.names.get(name.0).1.head
    }

    #[inline]
    pub fn definition(&self, name: TypeName) -> &TypeDefinition {
        self.names.get(name.0).1.definition.get().expect("a type is defined before it is examined")
    }

    /// The name as a value: a `Node::Name`.
    pub fn name_term(&self, name: TypeName) -> Term {
        *self.name_memo(name).as_term.get_or_compute(|| self.intern(Node::Name(name)))
    }

    pub fn identity(&self, name: TypeName) -> Digest {
        self.names.get(name.0).0
    }

    /// A digest of the term's content, the same in every universe.
    pub fn digest(&self, term: Term) -> Digest {
        *self.memo(term).digest.get_or_init(|| self.digest_node(&self[term]).into())
    }

    fn digest_node(&self, node: &Node) -> Digest {
        let mut digester = Digester::new("term");
        digester.number(node.tag().into());
        match *node {
            Node::Data { name, .. } | Node::Name(name) => digester.digest(self.identity(name)),
            Node::Bound(index) => digester.number(index.into()),
            Node::Bits { bits, .. } => digester.number(bits[0]).number(bits[1]),
            Node::Symbol(ref name) => digester.bytes(name.as_bytes()),
            Node::String(ref bytes) => digester.bytes(bytes),
            Node::Intrinsic(intrinsic) => digester.bytes(intrinsic.name().as_bytes()),
            _ => &mut digester,
        };
        crate::recurse(|| node.for_each_child(|child| _ = digester.digest(self.digest(child))));
        digester.finish()
    }
}
