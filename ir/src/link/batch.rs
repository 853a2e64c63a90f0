//! Gives the types of one module their identities.
//!
//! An identity digests a type's head and definition, with other types by their identities, so it does not depend on
//! what else the module holds or on its order. Types that refer to each other are digested as a group. A front end
//! therefore writes the definitions over placeholder names first, and [`TypeBatch::link`] swaps in the real ones.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    MAX_NESTING, MAX_PARAMETERS, Malformed,
    graph::{Vertex, groups},
    require,
};
use crate::{
    Digest, Digester, Field, Node, Representation, Term, TypeDefinition, TypeHead, TypeKind, TypeName, Universe,
    Variable,
};

/// Julia's limit on the size of a primitive type.
const MAX_BITS: u32 = 1 << 23;

/// A fault in the type at this position in its batch.
#[derive(Debug)]
pub struct TypeError {
    pub index: usize,
    pub cause: Malformed,
}

pub struct TypeBatch<'u> {
    universe: &'u Universe,
    heads: Vec<TypeHead>,
    positions: FxHashMap<(Term, Term), usize>,
    /// Each type's built-in name, real name or placeholder. Most types never need a placeholder.
    names: Vec<Option<TypeName>>,
    placeholders: FxHashMap<TypeName, usize>,
    /// The terms of the definitions, with the names known so far.
    renamed: FxHashMap<Term, Term>,
}

/// The built-in type that a definition with this head stands for. Its handles are the same in every universe.
fn built_in(head: &TypeHead) -> Option<TypeName> {
    static BY_SYMBOL: LazyLock<FxHashMap<Term, TypeName>> = LazyLock::new(|| {
        let universe = Universe::default();
        TypeName::built_in().map(|name| (universe.head(name).name, name)).collect()
    });
    (head.namespace == Term::CORE).then(|| BY_SYMBOL.get(&head.name).copied()).flatten()
}

impl<'u> TypeBatch<'u> {
    pub fn new(universe: &'u Universe, heads: Vec<TypeHead>) -> Result<Self, TypeError> {
        let mut positions = FxHashMap::with_capacity_and_hasher(heads.len(), Default::default());
        for (index, head) in heads.iter().enumerate() {
            let repeated = positions.insert((head.namespace, head.name), index).is_some();
            check_head(universe, head, repeated).map_err(|cause| TypeError { index, cause })?;
        }
        let names = heads.iter().map(built_in).collect();
        Ok(Self { universe, heads, positions, names, placeholders: Default::default(), renamed: Default::default() })
    }

    /// The position of the type that the batch defines under this symbol in the namespace.
    pub fn position(&self, namespace: Term, name: Term) -> Option<usize> {
        self.positions.get(&(namespace, name)).copied()
    }

    /// Whether the type is one of `Core`'s built-in ones, which the batch cannot define otherwise.
    pub fn is_built_in(&self, index: usize) -> bool {
        built_in(&self.heads[index]).is_some()
    }

    /// Refuses a definition of a built-in type that is not the built-in one. All that is known of such a type's values
    /// would be wrong for a client whose runtime differs.
    pub fn check_built_in(&self, index: usize, given: &TypeDefinition) -> Result<(), TypeError> {
        let (universe, head) = (self.universe, &self.heads[index]);
        let Some(name) = built_in(head) else { return Ok(()) };
        let own = universe.definition(name);
        let bounds = |definition: &TypeDefinition| {
            definition.parameters.iter().map(|it| (it.lower, it.upper)).collect::<Vec<_>>()
        };
        // A type's name holds a cache whose own type is not built in, so the server declares that field as `Any`.
        let is_same = |(given, own): (&Field, &Field)| {
            given == own || name == TypeName::TYPE_NAME && *own == Field { ty: Term::ANY, ..*given }
        };
        let counts = |definition: &TypeDefinition| (definition.fields.len(), definition.initialized);
        let checks = [
            ("kind", head.kind == universe.head(name).kind),
            ("parameters", bounds(given) == bounds(own)),
            ("supertype", given.supertype == own.supertype),
            ("fields", counts(given) == counts(own) && given.fields.iter().zip(&own.fields).all(is_same)),
        ];
        checks.into_iter().find(|&(_, is_same)| !is_same).map_or(Ok(()), |(part, _)| {
            let cause = format!(
                "this built-in type of `Core` differs from the server's in its {part}; \
                 use Julia 1.12 and the server's release of Inferry.jl"
            );
            Err(TypeError { index, cause: Malformed(cause) })
        })
    }

    /// A type's name: a placeholder before linking, and the real one after. A placeholder is defined, with no
    /// fields and no supertype but `Any`, so terms that mention it can be examined.
    pub fn name(&mut self, index: usize) -> TypeName {
        *self.names[index].get_or_insert_with(|| {
            let head = self.heads[index];
            let mut digester = Digester::new("placeholder");
            digest_head(self.universe, &head, &mut digester);
            let name = self.universe.declare(digester.finish(), head);
            let variable = Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper: Term::ANY };
            let parameters = vec![variable; head.arity as usize];
            self.universe.define(name, TypeDefinition { parameters, ..TypeDefinition::below(Term::ANY) });
            self.placeholders.insert(name, index);
            name
        })
    }

    /// Checks and defines the types, given a definition for each head, and returns their names. It sets `recursive`.
    pub fn link(&mut self, mut definitions: Vec<TypeDefinition>) -> Result<Vec<TypeName>, TypeError> {
        for (index, definition) in definitions.iter_mut().enumerate() {
            if self.is_built_in(index) {
                *definition = TypeDefinition::below(Term::ANY);
            } else {
                let checked = check_definition(self.universe, &self.heads[index], definition);
                checked.map_err(|cause| TypeError { index, cause })?;
            }
        }
        self.check_ancestry(&definitions)?;
        self.mark_recursive(&mut definitions);
        let order = groups(definitions.len(), |vertex, next| match vertex {
            Vertex::Type(index) => definitions[index].for_each_term(|&mut term| next.push(Vertex::Term(term))),
            Vertex::Term(term) => {
                self.universe[term].for_each_child(|child| next.push(Vertex::Term(child)));
                next.extend(self.placeholder_in(term).map(Vertex::Type));
            }
        });
        let (mut types, mut terms) = (Vec::new(), Vec::new());
        for group in order {
            types.clear();
            terms.clear();
            for vertex in group {
                match vertex {
                    Vertex::Type(index) if self.is_built_in(index) => {}
                    Vertex::Type(index) => types.push(index),
                    Vertex::Term(term) => terms.push(term),
                }
            }
            terms.sort_by_key(|&term| self.universe.summary(term).nesting);
            self.define_group(&mut types, &terms, &definitions);
        }
        self.check_values(&mut definitions)?;
        Ok(self.names.iter().flatten().copied().collect())
    }

    /// The position of the type whose placeholder heads this term.
    fn placeholder_in(&self, term: Term) -> Option<usize> {
        let (Node::Data { name, .. } | Node::Name(name)) = self.universe[term] else { return None };
        self.placeholders.get(&name).copied()
    }

    /// Refuses chains of supertypes that loop or are too long.
    fn check_ancestry(&self, definitions: &[TypeDefinition]) -> Result<(), TypeError> {
        let parent = |&index: &usize| self.placeholder_in(definitions[index].supertype);
        let endless = |&index: &usize| std::iter::successors(Some(index), parent).nth(MAX_NESTING as usize).is_some();
        (0..definitions.len()).find(endless).map_or(Ok(()), |index| {
            let cause = Malformed(format!("its supertypes form a cycle, or a chain of more than {MAX_NESTING}"));
            Err(TypeError { index, cause })
        })
    }

    /// A type is recursive if working out its layout would need its layout. A parameter of a type that is laid out
    /// alike for all parameters, such as `Ptr`, is not needed, and nor is a variable's bound.
    fn mark_recursive(&self, definitions: &mut [TypeDefinition]) {
        let universe = self.universe;
        let uniform = |name: TypeName| match universe.head(name).kind {
            TypeKind::Primitive(_) => true,
            TypeKind::Abstract => false,
            _ if matches!(name, TypeName::TUPLE | TypeName::NAMED_TUPLE) => false,
            _ => {
                let own = self.placeholders.get(&name).map(|&index| &definitions[index]);
                own.unwrap_or_else(|| universe.definition(name)).fields.iter().all(|field| universe.is_closed(field.ty))
            }
        };
        let groups = groups(definitions.len(), |vertex, next| {
            let mut reach = |term, needed: bool| {
                next.push(Vertex::Term(term));
                next.extend(self.placeholder_in(term).filter(|_| needed).map(Vertex::Type));
            };
            match vertex {
                Vertex::Type(index) => definitions[index].fields.iter().for_each(|field| reach(field.ty, true)),
                Vertex::Term(term) => match universe[term] {
                    Node::Where { body, .. } => reach(body, true),
                    ref node => {
                        let needed = !matches!(*node, Node::Data { name, .. } if uniform(name));
                        node.for_each_child(|child| reach(child, needed));
                    }
                },
            }
        });
        // A type that only refers to itself is alone in its group.
        for (index, definition) in definitions.iter_mut().enumerate() {
            definition.recursive = definition.fields.iter().any(|field| self.placeholder_in(field.ty) == Some(index));
        }
        for vertex in groups.into_iter().filter(|group| group.len() > 1).flatten() {
            if let Vertex::Type(index) = vertex {
                definitions[index].recursive = true;
            }
        }
    }

    /// Defines types that refer to each other through `terms`, children first. All else that they mention is done.
    fn define_group(&mut self, types: &mut [usize], terms: &[Term], definitions: &[TypeDefinition]) {
        let universe = self.universe;
        self.rename(terms);
        if types.is_empty() {
            return;
        }
        types.sort_by_key(|&index| self.names[index].map(|placeholder| universe.identity(placeholder)));
        let mut digester = Digester::new("types");
        for &index in &*types {
            digest_head(universe, &self.heads[index], &mut digester);
            digest_definition(universe, &mut self.renamed_definition(&definitions[index]), &mut digester);
        }
        let mut identity = digester.finish();
        for &index in &*types {
            self.names[index] = Some(universe.declare(identity, self.heads[index]));
            if types.len() > 1 {
                identity = Digest::of(&identity.0);
            }
        }
        self.rename(terms);
        for &index in &*types {
            let name = self.name(index);
            universe.define(name, self.renamed_definition(&definitions[index]));
        }
    }

    fn rename(&mut self, terms: &[Term]) {
        for &term in terms {
            let mut node = self.universe[term].clone();
            if let (Some(index), Node::Data { name, .. } | Node::Name(name)) = (self.placeholder_in(term), &mut node) {
                *name = self.name(index);
            }
            for_each_child_mut(&mut node, |child| *child = self.renamed[child]);
            self.renamed.insert(term, self.universe.intern_normal(node));
        }
    }

    fn renamed_definition(&self, draft: &TypeDefinition) -> TypeDefinition {
        let mut definition = draft.clone();
        definition.for_each_term(|term| *term = self.renamed[term]);
        definition
    }

    /// Values among the definitions' type parameters could not be checked while their own types were drafts.
    fn check_values(&self, definitions: &mut [TypeDefinition]) -> Result<(), TypeError> {
        let (mut seen, mut pending) = (FxHashSet::default(), Vec::new());
        for (index, definition) in definitions.iter_mut().enumerate() {
            definition.for_each_term(|term| pending.push(self.renamed[term]));
            while let Some(term) = pending.pop() {
                if seen.insert(term) {
                    self.universe.check_fields(&self.universe[term]).map_err(|cause| TypeError { index, cause })?;
                    self.universe[term].for_each_child(|child| pending.push(child));
                }
            }
        }
        Ok(())
    }
}

impl TypeDefinition {
    /// A definition with no parameters and no fields.
    pub fn below(supertype: Term) -> Self {
        let (parameters, fields) = (Vec::new(), Vec::new());
        Self {
            parameters,
            supertype,
            fields,
            initialized: 0,
            recursive: false,
            representation: None,
            max_methods: None,
        }
    }

    fn for_each_term(&mut self, visit: impl FnMut(&mut Term)) {
        let parameters = self.parameters.iter_mut().flat_map(|v| [&mut v.name, &mut v.lower, &mut v.upper]);
        let fields = self.fields.iter_mut().flat_map(|field| [&mut field.name, &mut field.ty]);
        parameters.chain([&mut self.supertype]).chain(fields).for_each(visit);
    }
}

/// Visits the children that can mention a type.
fn for_each_child_mut(node: &mut Node, mut visit: impl FnMut(&mut Term)) {
    match node {
        Node::Data { parameters: terms, .. } | Node::Union(terms) | Node::Syntax { arguments: terms, .. } => {
            terms.iter_mut().for_each(visit);
        }
        Node::Where { variable, body } => [&mut variable.lower, &mut variable.upper, body].into_iter().for_each(visit),
        Node::Vararg { element: first, count: second } | Node::Method { signature: first, table: second } => {
            second.iter_mut().chain([first]).for_each(visit);
        }
        Node::Bits { ty, .. } => visit(ty),
        Node::Struct { ty, fields } => fields.iter_mut().chain([ty]).for_each(visit),
        Node::Object { ty, holder, fields } => fields.iter_mut().chain([ty, holder]).for_each(visit),
        Node::Instance { method, signature } => [method, signature].into_iter().for_each(visit),
        _ => {}
    }
}

fn digest_head(universe: &Universe, head: &TypeHead, digester: &mut Digester) {
    let kind = match head.kind {
        TypeKind::Abstract => 0,
        TypeKind::Struct => 1,
        TypeKind::Mutable => 2,
        TypeKind::Primitive(bits) => bits,
    };
    digester
        .digest(universe.digest(head.namespace))
        .bytes(universe.as_symbol(head.name).unwrap_or_default().as_bytes());
    digester.number(kind.into()).number(head.arity.into());
}

fn digest_definition(universe: &Universe, definition: &mut TypeDefinition, digester: &mut Digester) {
    digester.number(definition.fields.len() as u64).number(definition.initialized.into());
    digester.number(definition.max_methods.map_or(0, |count| u64::from(count) + 1));
    for field in &definition.fields {
        digester.number(field.constant.into()).number(field.atomic.into());
    }
    definition.for_each_term(|&mut term| _ = digester.digest(universe.digest(term)));
    if let Some(Representation { may_inline, ref layout, is_bits }) = definition.representation {
        digester.number(may_inline.into()).number(is_bits.into());
        if let Some(layout) = layout {
            let (first, last) = layout.pointer_range.unwrap_or_default();
            let fields = layout.fields.iter().flat_map(|field| [field.offset, field.size, field.storage as u32]);
            let whole = [layout.size, layout.alignment, layout.pointers, first, last, layout.has_padding.into()];
            whole.into_iter().chain(fields).for_each(|number| _ = digester.number(number.into()));
        }
    }
}

fn check_head(universe: &Universe, head: &TypeHead, repeated: bool) -> Result<(), Malformed> {
    let named = universe.is_namespace(head.namespace) && universe.as_symbol(head.name).is_some();
    require!(named, "a type's name needs a namespace and a symbol");
    require!(!repeated, "the module defines this type twice");
    require!(head.arity <= MAX_PARAMETERS, "a type may have at most {MAX_PARAMETERS} parameters");
    if let TypeKind::Primitive(bits) = head.kind {
        let sized = bits % 8 == 0 && (8..MAX_BITS).contains(&bits);
        require!(sized, "a primitive type's size must be a positive multiple of 8 bits, below {MAX_BITS}");
    }
    Ok(())
}

fn check_definition(universe: &Universe, head: &TypeHead, definition: &TypeDefinition) -> Result<(), Malformed> {
    let is_type_under = |ty, variables| universe.is_type_or_variable(ty) && universe.summary(ty).loose <= variables;
    for (earlier, variable) in (0..).zip(&definition.parameters) {
        require!(universe.as_symbol(variable.name).is_some(), "a parameter's name must be a symbol");
        let bounded = is_type_under(variable.lower, earlier) && is_type_under(variable.upper, earlier);
        require!(bounded, "a parameter's bounds must be types that mention only the parameters before it");
    }
    let extensible = |name| name != TypeName::TYPE && universe.head(name).kind == TypeKind::Abstract;
    require!(
        matches!(universe[definition.supertype], Node::Data { name, .. } if extensible(name))
            && is_type_under(definition.supertype, head.arity),
        "the supertype must be an abstract type other than `Type`, with all its parameters given"
    );
    let fields = &definition.fields;
    require!(
        fields.is_empty() || matches!(head.kind, TypeKind::Struct | TypeKind::Mutable),
        "only structs have fields"
    );
    require!(definition.initialized as usize <= fields.len(), "more fields are initialized than there are");
    if let Some(Representation { layout: Some(layout), .. }) = &definition.representation {
        require!(layout.fields.len() == fields.len(), "the layout needs an entry for each field");
        let has_width = !matches!(head.kind, TypeKind::Primitive(bits) if bits != 8 * layout.size);
        require!(layout.is_coherent() && has_width, "the layout's size, alignment and offsets do not agree");
    }
    let mut names = FxHashSet::default();
    for field in fields {
        let Some(name) = universe.as_symbol(field.name) else {
            return Err(Malformed("a field's name must be a symbol".into()));
        };
        require!(names.insert(field.name), "there are two fields named `{name}`");
        require!(is_type_under(field.ty, head.arity), "the field `{name}` needs a type with no loose variables");
    }
    Ok(())
}
