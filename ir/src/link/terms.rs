//! The gate through which terms from outside enter a universe. Each node is checked once, given that its children
//! came through the gate. Parameters are not checked against their bounds, nor fields against their types.

use super::{Malformed, require};
use crate::{Node, Term, TypeKind, TypeName, Universe};

/// The most levels of terms inside one term, unless a universe is given another limit.
pub const MAX_NESTING: u32 = 512;
/// The most nodes in one term, counting a shared one each time that it occurs.
pub const MAX_WEIGHT: u32 = 1 << 22;
/// The most parameters that a type can declare.
pub const MAX_PARAMETERS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Some names are a [`TypeBatch`](super::TypeBatch)'s placeholders, whose fields are not known yet.
    Draft,
    Final,
}

impl Universe {
    /// Interns `node` in normal form if it is well formed. A union's members are taken to be distinct, and a `Where`
    /// keeps an unused variable, since a method's static parameters are counted by position.
    pub fn intern_checked(&self, node: Node, stage: Stage) -> Result<Term, Malformed> {
        self.check_node(&node)?;
        if stage == Stage::Final {
            self.check_fields(&node)?;
        }
        self.within_limits(self.intern_normal(node))
    }

    pub(super) fn intern_normal(&self, node: Node) -> Term {
        match node {
            Node::Data { name: TypeName::TUPLE, parameters } => self.tuple_type(&parameters),
            Node::Union(members) => self.union_of_distinct(&members),
            Node::Where { variable, body: Term::INNERMOST } => variable.upper,
            node => self.intern(node),
        }
    }

    /// Whether a term from outside may be this large.
    pub fn within_limits(&self, term: Term) -> Result<Term, Malformed> {
        let (summary, most) = (self.summary(term), self.max_nesting);
        require!(summary.nesting <= most, "a term may nest at most {most} levels deep");
        require!(summary.weight <= MAX_WEIGHT, "a term may have at most {MAX_WEIGHT} parts when written out");
        Ok(term)
    }

    pub fn is_namespace(&self, term: Term) -> bool {
        matches!(self[term], Node::Namespace { .. })
    }

    /// Whether `term` is a type that needs no enclosing `Where`.
    pub fn is_closed_type(&self, term: Term) -> bool {
        self.is_type(term) && self.summary(term).loose == 0
    }

    pub(crate) fn is_type_or_variable(&self, term: Term) -> bool {
        self.is_type(term) || matches!(self[term], Node::Bound(_))
    }

    pub(crate) fn can_be_parameter(&self, term: Term) -> bool {
        let ty = self.type_of(term);
        ty != Term::ANY && ty != Term::TYPEOF_VARARG && (ty != Term::SIMPLE_VECTOR || self.is_closed(term))
    }

    fn check_node(&self, node: &Node) -> Result<(), Malformed> {
        let symbol = |term| self.as_symbol(term).is_some();
        let closed = |terms: &[Term]| terms.iter().all(|&term| self.is_closed(term));
        match *node {
            Node::Bottom | Node::Undefined | Node::Symbol(_) | Node::String(_) | Node::Intrinsic(_) | Node::Name(_) => {
            }
            Node::Data { name, ref parameters } => self.check_data(name, parameters)?,
            Node::Union(ref members) => {
                require!(members.iter().all(|&ty| self.is_type_or_variable(ty)), "a union's members must be types");
            }
            Node::Where { variable, body } => {
                require!(symbol(variable.name), "a type variable's name must be a symbol");
                let types = [variable.lower, variable.upper, body].map(|ty| self.is_type_or_variable(ty));
                require!(types == [true; 3], "the bounds and the body of a `where` must be types");
            }
            Node::Bound(index) => require!(index < MAX_NESTING, "no `where` binds variable {index}"),
            Node::Free { .. } => return Err(Malformed("a free type variable cannot be written down".into())),
            Node::Vararg { element: Term::UNDEFINED, count: None } => {}
            Node::Vararg { element, count } => {
                require!(self.can_be_parameter(element), "a Vararg's element must be a type");
                let counts = |count| matches!(self[count], Node::Bound(_)) || self.as_int(count) >= Some(0);
                require!(count.is_none_or(counts), "a Vararg's count must be a variable or an Int64 of at least 0");
            }
            Node::Bits { ty, bits: [low, high] } => {
                let width = self.primitive_width(ty).filter(|_| self.is_concrete(ty) && ty != Term::INTRINSIC_FUNCTION);
                let Some(width @ ..=128) = width else {
                    return Err(Malformed("bits need a concrete primitive type of at most 128 bits".into()));
                };
                let used = 128 - (u128::from(high) << 64 | u128::from(low)).leading_zeros();
                require!(used <= if ty == Term::BOOL { 1 } else { width }, "the value does not fit its type");
            }
            Node::Struct { ty: Term::SIMPLE_VECTOR, .. } => {}
            Node::Struct { ty, ref fields } => {
                let immutable = self.name_of(ty).is_some_and(|name| self.head(name).kind == TypeKind::Struct);
                require!(immutable && self.is_plain(ty), "a struct value needs a concrete immutable type");
                require!(closed(fields), "a value's fields cannot mention type variables");
            }
            Node::Object { ty, holder, ref fields } => {
                require!(self.is_concrete(ty), "an object needs a concrete type");
                require!(closed(fields) && closed(&[holder]), "an object cannot mention type variables");
            }
            Node::Namespace { parent, name } => {
                require!(symbol(name), "a namespace's name must be a symbol");
                require!(parent.is_none_or(|parent| self.is_namespace(parent)), "a namespace's parent must be one too");
            }
            Node::Global { namespace, name } => {
                require!(self.is_namespace(namespace) && symbol(name), "a global needs a namespace and a symbol");
            }
            Node::Method { table, signature } => {
                self.check_signature(signature)?;
                require!(closed(table.as_slice()), "a method table's name cannot mention type variables");
            }
            Node::Instance { method, signature } => {
                require!(matches!(self[method], Node::Method { .. }), "an instance needs a method");
                self.check_signature(signature)?;
            }
            Node::Syntax { head, .. } => require!(symbol(head), "the head of a syntax tree must be a symbol"),
        }
        Ok(())
    }

    /// Checks that `term` is a tuple type, perhaps under `Where`s, with no loose variables.
    pub fn check_signature(&self, term: Term) -> Result<(), Malformed> {
        let sound = self.name_of(term) == Some(TypeName::TUPLE) && self.is_closed(term);
        require!(sound, "a signature must be a tuple type with no loose variables and no `Union{{}}` element");
        Ok(())
    }

    /// Whether `ty` is concrete and its values have no kind of node to themselves.
    fn is_plain(&self, ty: Term) -> bool {
        self.is_concrete(ty) && !ty.is_kind() && ty != Term::TYPEOF_VARARG
    }

    fn check_data(&self, name: TypeName, mut parameters: &[Term]) -> Result<(), Malformed> {
        let head = self.head(name);
        let text = || self.as_symbol(head.name).unwrap_or_default();
        if name != TypeName::TUPLE {
            let count = parameters.len();
            require!(count == head.arity as usize, "`{}` has {} parameters, not {count}", text(), head.arity);
        } else if let Some((&last, fixed)) = parameters.split_last()
            && matches!(self[last], Node::Vararg { .. })
        {
            parameters = fixed;
        }
        require!(
            parameters.iter().all(|&parameter| self.can_be_parameter(parameter)),
            "a parameter of `{}` must be a type or a value, and a Vararg can only end a tuple type",
            text()
        );
        Ok(())
    }

    /// Checks a value against its type's definition.
    pub(super) fn check_fields(&self, node: &Node) -> Result<(), Malformed> {
        let (Node::Struct { ty, ref fields } | Node::Object { ty, ref fields, .. }) = *node else { return Ok(()) };
        let declared = match self.name_of(ty) {
            Some(TypeName::SIMPLE_VECTOR) | None => return Ok(()),
            Some(TypeName::TUPLE | TypeName::NAMED_TUPLE) => self.field_types(ty).map_or(0, <[_]>::len),
            Some(name) => self.definition(name).fields.len(),
        };
        let whole = matches!(node, Node::Struct { .. });
        let count = fields.len();
        require!(
            count == declared || !whole && count < declared,
            "the value's type has {declared} fields, not {count}"
        );
        if whole {
            let assigned = fields.get(..self.initialized_fields(ty));
            let complete = assigned.is_some_and(|fields| !fields.contains(&Term::UNDEFINED));
            require!(complete, "a field that is always assigned has no value");
        }
        Ok(())
    }
}
