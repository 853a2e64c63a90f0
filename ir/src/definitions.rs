//! A module whose names are resolved: what the text form and the wire form both become.

use std::{
    hash::BuildHasher,
    sync::{Arc, OnceLock},
};

use rustc_hash::FxBuildHasher;

use crate::{Body, Digest, Digester, Flags, Node, Term, TypeName, Universe};

/// What a module's names are resolved against: the world that it extends.
pub trait Scope {
    /// The latest type defined under this symbol in the namespace.
    fn type_named(&self, namespace: Term, name: Term) -> Option<TypeName>;

    /// The type with this identity among all that were defined under the symbol, even if a later one hides it.
    fn type_identified(&self, namespace: Term, name: Term, identity: Digest) -> Option<TypeName>;

    /// What the symbol means in the namespace, after imports and `using`s are followed.
    fn resolve(&self, namespace: Term, name: Term) -> Meaning;
}

/// What a global name means in a world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    Constant(Term),
    /// A variable of this type. It may be unassigned.
    Variable(Term),
    Unknown,
}

/// Deletions apply first, then the rest. A definition replaces an earlier one of the same name or signature.
#[derive(Default)]
pub struct Definitions {
    pub types: Vec<TypeName>,
    pub namespaces: Vec<Namespace>,
    pub bindings: Vec<Binding>,
    pub methods: Vec<Arc<Method>>,
    /// `Node::Method`s.
    pub deleted_methods: Vec<Term>,
    /// Pairs of `Node::Method`s where the first is more specific though its signature is no strict subtype.
    pub outranks: Vec<(Term, Term)>,
    /// The signatures that the module asks to have compiled.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub namespace: Term,
    /// The namespaces whose exported names are visible here, unless two give a name different meanings.
    pub usings: Vec<Term>,
    /// The default for calls made by methods of this namespace.
    pub max_methods: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// A `Node::Global`.
    pub global: Term,
    pub kind: BindingKind,
    pub exported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    Constant(Term),
    /// With its declared type.
    Variable(Term),
    /// Means whatever this `Node::Global` means.
    Import(Term),
    /// Has no meaning of its own, so the `using`s decide. This removes a binding, or only marks a name as exported.
    Implicit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub signature: Term,
    pub location: Location,
}

/// A place in a source file. Lines and columns count from 1, and 0 means unknown. Columns count characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    pub line: u32,
    pub column: u32,
}

/// A statement of a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// A `Node::Method`, or a `Node::Instance` of one.
    pub method: Term,
    pub statement: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConstantPropagation {
    #[default]
    Heuristic,
    Aggressive,
    Never,
}

/// Everything about a method but its body and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodHead {
    /// A `Node::Method`: the table and the signature, which is a tuple type under the static parameters' `Where`s.
    pub key: Term,
    /// A symbol, for people to read.
    pub name: Term,
    pub namespace: Term,
    /// Counts the function itself, and a vararg tail as one.
    pub argument_count: u32,
    pub vararg: bool,
    pub flags: Flags,
    pub constant_propagation: ConstantPropagation,
    /// Bit `i` says that native code is not specialised on argument `i + 1`.
    pub unspecialized: u32,
    /// Inference does not specialise on those arguments either.
    pub unspecialized_inference: bool,
    /// Bit `i` says that the body calls argument `i + 1`.
    pub called: u32,
    /// How many of a vararg tail's arguments native code is specialised on, if the method says.
    pub max_varargs: Option<u8>,
    /// The client can make a body for each concrete signature.
    pub generated: bool,
}

/// A body with the places of its statements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub body: Body,
    /// The line and column of each statement that an `Origin` names, statement 1 first. It may stop early.
    pub positions: Vec<(u32, u32)>,
}

type Decode = Box<dyn Fn(&Universe) -> Option<Source> + Send + Sync>;

pub struct Method {
    pub head: MethodHead,
    pub location: Location,
    decode: Option<Decode>,
    source: OnceLock<Option<Source>>,
    digest: OnceLock<Digest>,
    hash: OnceLock<u64>,
}

impl Method {
    /// A method whose body, if it has one, is at hand.
    pub fn new(head: MethodHead, location: Location, source: Option<Source>) -> Self {
        Self { head, location, decode: None, source: source.into(), digest: OnceLock::new(), hash: OnceLock::new() }
    }

    /// A method whose body is decoded when it is first needed. `decode` gives a valid body or none.
    pub fn lazy(head: MethodHead, location: Location, decode: Decode) -> Self {
        Self { decode: Some(decode), source: OnceLock::new(), ..Self::new(head, location, None) }
    }

    pub fn source(&self, universe: &Universe) -> Option<&Source> {
        self.source.get_or_init(|| self.decode.as_ref()?(universe)).as_ref()
    }

    pub fn signature(&self, universe: &Universe) -> Term {
        match universe[self.head.key] {
            Node::Method { signature, .. } => signature,
            _ => unreachable!("a method's key is a Node::Method"),
        }
    }

    /// Where a statement of this method is, or where the method is if that is not known.
    pub fn locate(&self, universe: &Universe, statement: u32) -> Location {
        let position = self.source(universe).zip(statement.checked_sub(1));
        match position.and_then(|(source, index)| source.positions.get(index as usize)) {
            Some(&(line, column)) if line > 0 => Location { file: self.location.file.clone(), line, column },
            _ => self.location.clone(),
        }
    }

    /// Equal for methods of one universe whose digests are, and much quicker to compute.
    pub fn quick_hash(&self, universe: &Universe) -> u64 {
        let operands = || self.source(universe).map(|source| source.body.all_operands());
        *self.hash.get_or_init(|| FxBuildHasher.hash_one((self.head.key, operands())))
    }

    /// Whether the two differ at most in where they are.
    pub fn is_same(&self, universe: &Universe, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.head == other.head
                && self.source(universe).map(|it| &it.body) == other.source(universe).map(|it| &it.body)
    }

    /// Covers all that compilation reads, and no location.
    pub fn digest(&self, universe: &Universe) -> Digest {
        *self.digest.get_or_init(|| {
            let head = &self.head;
            let mut digester = Digester::new("method");
            for term in [head.key, head.name, head.namespace] {
                digester.digest(universe.digest(term));
            }
            for number in [
                head.argument_count,
                head.vararg.into(),
                head.flags.bits().into(),
                head.constant_propagation as u32,
                head.unspecialized,
                head.unspecialized_inference.into(),
                head.called,
                head.max_varargs.map_or(0, |count| u32::from(count) + 1),
                head.generated.into(),
            ] {
                digester.number(number.into());
            }
            if let Some(source) = self.source(universe) {
                source.body.digest_into(universe, &mut digester);
            }
            digester.finish()
        })
    }
}
