//! Lists of terms, both ways.

use inferry_ir::{
    Digest, Intrinsic, MAX_NESTING, Node, Scope, Stage, Term, Terms, TypeBatch, TypeName, Universe, Variable,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    Error,
    v1::{self, TermKind},
};

/// The decoded terms of one message.
#[derive(Debug)]
pub struct TermList(Vec<Option<Term>>);

impl TermList {
    /// Checks and interns every term. Type names are looked up in `scope`.
    pub fn read(universe: &Universe, scope: &dyn Scope, terms: &[v1::Term]) -> Result<Self, Error> {
        TermReader::new(universe, scope, terms).finish(false)
    }

    pub fn get(&self, index: u32) -> Result<Term, Error> {
        self.0.get(index as usize).ok_or_else(|| no_such_term(index))?.ok_or_else(|| invalid_term(index))
    }

    /// The term, if it has no loose variables.
    pub fn closed(&self, universe: &Universe, index: u32) -> Result<Term, Error> {
        self.such(index, "free of loose variables", |term| term != Term::UNDEFINED && universe.is_closed(term))
    }

    /// The term, if it is a tuple type, perhaps under `Where`s, with no loose variables.
    pub fn signature(&self, universe: &Universe, index: u32) -> Result<Term, Error> {
        self.such(index, "a tuple type with no loose variables", |term| universe.check_signature(term).is_ok())
    }

    /// The term, if it is a `Node::Method`.
    pub fn method(&self, universe: &Universe, index: u32) -> Result<Term, Error> {
        self.such(index, "a METHOD", |term| matches!(universe[term], Node::Method { .. }))
    }

    /// The term, if it passes the test that `what` describes.
    pub fn such(&self, index: u32, what: &str, test: impl FnOnce(Term) -> bool) -> Result<Term, Error> {
        Some(self.get(index)?)
            .filter(|&term| test(term))
            .ok_or_else(|| Error::new(format!("term {index} must be {what}")))
    }
}

fn no_such_term(index: u32) -> Error {
    Error::new(format!("there is no term {index}"))
}

fn invalid_term(index: u32) -> Error {
    Error::new(format!("term {index} is not valid"))
}

/// Decodes terms on demand, so that a module's types can be defined before the rest of its terms are read.
pub(crate) struct TermReader<'a> {
    universe: &'a Universe,
    scope: &'a dyn Scope,
    wire: &'a [v1::Term],
    decoded: Vec<Option<Term>>,
    stage: Stage,
    /// The module's own types, which hide the scope's.
    pub(crate) batch: Option<TypeBatch<'a>>,
}

impl<'a> TermReader<'a> {
    pub(crate) fn new(universe: &'a Universe, scope: &'a dyn Scope, wire: &'a [v1::Term]) -> Self {
        Self { universe, scope, wire, decoded: vec![None; wire.len()], stage: Stage::Draft, batch: None }
    }

    /// Decodes every term. The batch, if there is one, must have been linked. With `drop_invalid`, a term that is
    /// not valid is an error only when it is used.
    pub(crate) fn finish(mut self, drop_invalid: bool) -> Result<TermList, Error> {
        self.stage = Stage::Final;
        for slot in &mut self.decoded {
            *slot = slot.filter(|&term| matches!(self.universe[term], Node::Symbol(_) | Node::Namespace { .. }));
        }
        for (index, wire) in (0..).zip(self.wire) {
            let is_missing = |&child: &u32| child < index && self.decoded[child as usize].is_none();
            if !(drop_invalid && wire.terms.iter().any(is_missing))
                && let Err(error) = self.term(index)
                && !drop_invalid
            {
                return Err(error);
            }
        }
        Ok(TermList(self.decoded))
    }

    pub(crate) fn term(&mut self, index: u32) -> Result<Term, Error> {
        self.nested(index, 0)
    }

    /// The namespace and symbol of a NAME, which need not name a type yet.
    pub(crate) fn name_parts(&mut self, index: u32) -> Result<(Term, Term), Error> {
        match self.wire.get(index as usize).map(|term| (term.kind(), &term.terms[..])) {
            Some((TermKind::Name, &[namespace, name])) => Ok((self.term(namespace)?, self.term(name)?)),
            _ => Err(Error::new(format!("term {index} must be a NAME"))),
        }
    }

    #[inline]
    fn nested(&mut self, index: u32, depth: u32) -> Result<Term, Error> {
        match self.decoded.get(index as usize) {
            Some(&Some(term)) => Ok(term),
            Some(None) if depth == 0 => self.decode(index, depth),
            Some(None) => inferry_ir::recurse(|| self.decode(index, depth)),
            None => Err(no_such_term(index)),
        }
    }

    fn decode(&mut self, index: u32, depth: u32) -> Result<Term, Error> {
        let wire = &self.wire[index as usize];
        let fault = |message: String| Error::new(message).within(format_args!("term {index}"));
        if depth > 2 * MAX_NESTING {
            return Err(fault(format!("a term may nest at most {MAX_NESTING} levels deep")));
        }
        let mut children = Terms::with_capacity(wire.terms.len());
        for &child in &wire.terms {
            if child >= index {
                return Err(fault(format!("it refers to term {child}, which does not come before it")));
            }
            children.push(self.nested(child, depth + 1)?);
        }
        let node = self.node(wire, &children).map_err(fault)?;
        let term = self.universe.intern_checked(node, self.stage).map_err(|cause| fault(cause.0))?;
        self.decoded[index as usize] = Some(term);
        Ok(term)
    }

    fn node(&mut self, wire: &v1::Term, children: &[Term]) -> Result<Node, String> {
        let text = || str::from_utf8(&wire.data).map_err(|_| "its data is not UTF-8");
        let list = Terms::from;
        Ok(match (wire.kind(), children) {
            (TermKind::Bottom, []) => Node::Bottom,
            (TermKind::Undefined, []) => Node::Undefined,
            (TermKind::Data, [name, parameters @ ..]) => match self.universe[*name] {
                Node::Name(name) => Node::Data { name, parameters: list(parameters) },
                _ => return Err("the first term of a DATA must be a NAME".into()),
            },
            (TermKind::Union, members) => Node::Union(list(members)),
            (TermKind::Where, &[name, lower, upper, body]) => {
                Node::Where { variable: Variable { name, lower, upper }, body }
            }
            (TermKind::Bound, []) => Node::Bound(wire.number),
            (TermKind::Vararg, &[element] | &[element, _]) => Node::Vararg { element, count: children.get(1).copied() },
            (TermKind::Bits, &[ty]) => {
                let mut bytes = [0; 16];
                bytes.get_mut(..wire.data.len()).ok_or("BITS holds at most 16 bytes")?.copy_from_slice(&wire.data);
                let bits = u128::from_le_bytes(bytes);
                Node::Bits { ty, bits: [bits as u64, (bits >> 64) as u64] }
            }
            (TermKind::Struct, &[ty, ref fields @ ..]) => Node::Struct { ty, fields: list(fields) },
            (TermKind::Symbol, []) => Node::Symbol(text()?.into()),
            (TermKind::String, []) => Node::String(wire.data[..].into()),
            (TermKind::Namespace, &[name] | &[name, _]) => Node::Namespace { parent: children.get(1).copied(), name },
            (TermKind::Intrinsic, []) => {
                let name = text()?;
                Node::Intrinsic(Intrinsic::from_name(name).ok_or_else(|| format!("there is no intrinsic `{name}`"))?)
            }
            (TermKind::Name, &[namespace, name]) => Node::Name(self.type_name(namespace, name, &wire.data)?),
            (TermKind::Object, &[ty, holder, ref fields @ ..]) => Node::Object { ty, holder, fields: list(fields) },
            (TermKind::Global, &[namespace, name]) => Node::Global { namespace, name },
            (TermKind::Method, &[signature] | &[signature, _]) => {
                Node::Method { table: children.get(1).copied(), signature }
            }
            (TermKind::Instance, &[method, signature]) => Node::Instance { method, signature },
            (TermKind::Syntax, &[head, ref arguments @ ..]) => Node::Syntax { head, arguments: list(arguments) },
            (TermKind::Unspecified, _) => return Err(format!("{} is not a kind of term", wire.kind)),
            (kind, _) => return Err(format!("a {} cannot hold {} terms", kind.as_str_name(), children.len())),
        })
    }

    fn type_name(&mut self, namespace: Term, name: Term, identity: &[u8]) -> Result<TypeName, String> {
        let global = || self.universe.intern_checked(Node::Global { namespace, name }, Stage::Final);
        let found = if identity.is_empty() {
            let own = self.batch.as_mut().and_then(|batch| Some(batch.name(batch.position(namespace, name)?)));
            own.or_else(|| self.scope.type_named(namespace, name))
        } else {
            let identity = Digest(identity.try_into().map_err(|_| "a type's identity has 32 bytes")?);
            self.scope.type_identified(namespace, name, identity)
        };
        found.ok_or_else(|| match global() {
            Ok(global) => format!("the world has no such type `{}`", self.universe.display(global)),
            Err(_) => "a NAME needs a NAMESPACE and a SYMBOL".into(),
        })
    }
}

/// In a small reply.
const USUAL_TERMS: usize = 100;

/// Builds a message's list of terms. Each is written once, after its children, in the order of first use, so the
/// same calls give the same bytes in any universe.
pub struct TermWriter<'a> {
    universe: &'a Universe,
    needs_identity: Box<dyn Fn(TypeName) -> bool + 'a>,
    indices: FxHashMap<Term, u32>,
    terms: Vec<v1::Term>,
}

impl<'a> TermWriter<'a> {
    /// For a reader in the world `scope`: only a type that a later one hides carries its identity.
    pub fn new(universe: &'a Universe, scope: &'a dyn Scope) -> Self {
        Self::identifying(universe, move |name| {
            let head = universe.head(name);
            scope.type_named(head.namespace, head.name) != Some(name)
        })
    }

    /// For a reader in any world that has these types, such as a cache: every type carries its identity.
    pub fn portable(universe: &'a Universe) -> Self {
        Self::identifying(universe, |_| true)
    }

    pub(crate) fn identifying(universe: &'a Universe, needs_identity: impl Fn(TypeName) -> bool + 'a) -> Self {
        let indices = FxHashMap::with_capacity_and_hasher(USUAL_TERMS, FxBuildHasher);
        Self { universe, needs_identity: Box::new(needs_identity), indices, terms: Vec::with_capacity(USUAL_TERMS) }
    }

    /// The term's index. It fails only for a term with a free type variable, which has no wire form.
    pub fn write(&mut self, term: Term) -> Result<u32, Error> {
        if let Some(&index) = self.indices.get(&term) {
            return Ok(index);
        }
        let wire = inferry_ir::recurse(|| self.encode(term))?;
        let index = self.terms.len() as u32;
        self.terms.push(wire);
        self.indices.insert(term, index);
        Ok(index)
    }

    pub fn write_all(&mut self, terms: impl IntoIterator<Item = Term>) -> Result<Vec<u32>, Error> {
        terms.into_iter().map(|term| self.write(term)).collect()
    }

    /// Whether a reader would take the terms so far. Compilation can make larger ones than it accepts.
    pub fn is_readable(&self) -> bool {
        self.indices.keys().all(|&term| self.universe.within_limits(term).is_ok())
    }

    pub fn finish(self) -> Vec<v1::Term> {
        self.terms
    }

    fn encode(&mut self, term: Term) -> Result<v1::Term, Error> {
        let universe = self.universe;
        let (mut wire, mut children) = (v1::Term::default(), Terms::new());
        let kind = match universe[term] {
            Node::Bottom => TermKind::Bottom,
            Node::Undefined => TermKind::Undefined,
            Node::Data { name, .. } => {
                children.push(universe.name_term(name));
                TermKind::Data
            }
            Node::Union(_) => TermKind::Union,
            Node::Where { .. } => TermKind::Where,
            Node::Bound(index) => {
                wire.number = index;
                TermKind::Bound
            }
            Node::Free { .. } => return Err(Error::new("a free type variable has no wire form")),
            Node::Vararg { .. } => TermKind::Vararg,
            Node::Bits { ty, bits } => {
                let width = universe.primitive_width(ty).unwrap_or(128);
                wire.data = bits.into_iter().flat_map(u64::to_le_bytes).take(width as usize / 8).collect();
                TermKind::Bits
            }
            Node::Struct { .. } => TermKind::Struct,
            Node::Symbol(ref name) => {
                wire.data = name.as_bytes().into();
                TermKind::Symbol
            }
            Node::String(ref bytes) => {
                wire.data = bytes.to_vec();
                TermKind::String
            }
            Node::Namespace { .. } => TermKind::Namespace,
            Node::Intrinsic(intrinsic) => {
                wire.data = intrinsic.name().into();
                TermKind::Intrinsic
            }
            Node::Name(name) => {
                children.extend([universe.head(name).namespace, universe.head(name).name]);
                if (self.needs_identity)(name) {
                    wire.data = universe.identity(name).0.into();
                }
                TermKind::Name
            }
            Node::Object { .. } => TermKind::Object,
            Node::Global { .. } => TermKind::Global,
            Node::Method { .. } => TermKind::Method,
            Node::Instance { .. } => TermKind::Instance,
            Node::Syntax { .. } => TermKind::Syntax,
        };
        universe[term].for_each_child(|child| children.push(child));
        Ok(v1::Term { kind: kind.into(), terms: self.write_all(children)?, ..wire })
    }
}
