//! Making types from parts as a running program does, with Julia's checks: `Core.apply_type`, `UnionAll(var, body)`
//! and the fields of a `UnionAll`. A parameter that mentions a type variable passes every check on bounds.

use thiserror::Error;

use super::{TupleShape, build::LONGEST_EXPANSION};
use crate::{Node, Term, Terms, TypeName, Universe, Variable};

/// Why a type cannot be made. Julia throws in every case but [`ApplyError::TooLong`] and [`ApplyError::Undecided`].
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum ApplyError {
    #[error("this takes no type parameters")]
    NotParametric,
    #[error("there are too many type parameters")]
    TooManyParameters,
    #[error("`Vararg` needs a type parameter")]
    TooFewParameters,
    #[error("a value of this kind cannot be a type parameter")]
    InvalidParameter(Term),
    #[error("a type parameter is outside the bounds of its variable")]
    OutOfBounds { variable: Variable, parameter: Term },
    #[error("a member of a union, a bound and the body of a `where` must be types")]
    NotAType(Term),
    #[error("`Vararg` can only be the last parameter of a tuple type")]
    MisplacedVararg,
    #[error("the count of a `Vararg` must be an `Int64` that is not negative")]
    InvalidCount(Term),
    #[error("an element of a tuple type cannot be `Union{{}}`")]
    EmptyElement,
    #[error("the names of a `NamedTuple` must be a tuple of distinct symbols, one for each element type")]
    InvalidNames(Term),
    #[error("a tuple type can have at most {LONGEST_EXPANSION} repeated elements")]
    TooLong,
    #[error("it cannot be decided whether a type parameter is valid here")]
    Undecided,
}

type Checked<T = ()> = Result<T, ApplyError>;

/// Whether making a type also makes its supertypes, whose bounds may be narrower. A supertype may mention the type
/// itself, so the types inside a supertype do not get this check.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supertypes {
    Checked,
    Unchecked,
}

/// How many supertypes, and types inside them, [`Universe::accepts_any_parameters`] follows in a row.
const LONGEST_SUPERTYPE_PATH: u32 = 8;

impl Universe {
    /// `head{parameters...}`. The head is `Term::TUPLE`, `Term::UNION`, a `Vararg` or a `Where`.
    pub fn apply_type(&self, head: Term, parameters: &[Term]) -> Result<Term, ApplyError> {
        if let Some(&invalid) = parameters.iter().find(|&&parameter| !self.is_valid_parameter(parameter)) {
            match self[invalid] {
                Node::Vararg { .. } if head == Term::TUPLE => {}
                Node::Vararg { .. } => return Err(ApplyError::MisplacedVararg),
                _ => return Err(ApplyError::InvalidParameter(invalid)),
            }
        }
        match self[head] {
            _ if head == Term::TUPLE => self.check_elements(parameters).map(|()| self.tuple_type(parameters)),
            _ if head == Term::UNION => self.check_types(parameters).map(|()| self.union_as_written(parameters)),
            Node::Vararg { .. } if parameters.is_empty() => Err(ApplyError::TooFewParameters),
            Node::Vararg { element, count } => {
                let given = (element != Term::UNDEFINED).then_some(element).into_iter().chain(count);
                match given.chain(parameters.iter().copied()).collect::<Terms>()[..] {
                    [element] => Ok(self.vararg(element)),
                    [element, count] => {
                        self.check_count(count).map(|()| self.intern(Node::Vararg { element, count: Some(count) }))
                    }
                    _ => Err(ApplyError::TooManyParameters),
                }
            }
            Node::Where { .. } => self.apply_where(head, parameters),
            _ => Err(ApplyError::NotParametric),
        }
    }

    /// Whether applying the named type to valid parameters cannot fail, whatever they are.
    pub fn accepts_any_parameters(&self, name: TypeName) -> bool {
        self.definition(name).parameters.iter().all(is_unbounded) && self.has_no_other_checks(name, 0)
    }

    /// Whether the bounds of its own variables are all that a named type asks of its parameters.
    fn has_no_other_checks(&self, name: TypeName, depth: u32) -> bool {
        !matches!(name, TypeName::TUPLE | TypeName::NAMED_TUPLE | TypeName::MEMORY | TypeName::MEMORY_REF)
            && depth < LONGEST_SUPERTYPE_PATH
            && self.is_always_valid(self.definition(name).supertype, depth + 1)
    }

    /// Whether a part of a type's definition is valid for all values of the type's variables.
    fn is_always_valid(&self, part: Term, depth: u32) -> bool {
        match self[part] {
            _ if self.is_closed(part) || self.is_variable(part) => true,
            Node::Data { name, ref parameters } => {
                let fits = |(variable, &parameter): (&Variable, &Term)| {
                    [variable.lower, variable.upper, parameter].iter().all(|&it| self.is_closed(it))
                        || is_unbounded(variable) && crate::recurse(|| self.is_always_valid(parameter, depth))
                };
                self.has_no_other_checks(name, depth)
                    && self.definition(name).parameters.iter().zip(parameters).all(fits)
            }
            _ => false,
        }
    }

    /// A field's type for these parameters. Where they make it impossible, as `-2` does for `NTuple{N, UInt8}`, the
    /// struct's type still exists and the field has the type `Union{}`.
    pub(super) fn instantiate_field(&self, declared: Term, parameters: &[Term]) -> Term {
        match self.instantiate(declared, parameters, 0, Supertypes::Checked) {
            Ok(ty) if self.is_type(ty) || self.is_variable(ty) => ty,
            Err(ApplyError::TooLong | ApplyError::Undecided) => self.substitute(declared, parameters),
            _ => Term::BOTTOM,
        }
    }

    /// Whether each value of a type would need parameters that do not go together, such as the names of one
    /// `NamedTuple` and the element types of another. An intersection can bring those together.
    pub(super) fn cannot_exist(&self, ty: Term) -> bool {
        crate::recurse(|| match self[ty] {
            Node::Where { body, .. } => self.cannot_exist(body),
            Node::Data { name, ref parameters } => {
                name == TypeName::NAMED_TUPLE
                    && parameters.iter().all(|&it| self.is_closed(it))
                    && matches!(self.check_names(parameters[0], parameters[1]), Err(ApplyError::InvalidNames(_)))
                    || parameters.iter().any(|&parameter| self.cannot_exist(parameter))
            }
            _ => false,
        })
    }

    /// Whether `value` can be a parameter of a named type.
    pub fn is_valid_parameter(&self, value: Term) -> bool {
        match self[value] {
            Node::Bound(_) | Node::Free { .. } | Node::Namespace { .. } => true,
            _ => self.is_type(value) || self.is_plain_parameter(value),
        }
    }

    /// The variable and the body of a `Where` that has no loose `Bound` variables: Julia's `.var` and `.body`.
    pub fn open(&self, ty: Term) -> Option<(Term, Term)> {
        let Node::Where { variable, body } = self[ty] else { return None };
        let free = self.intern(Node::Free { variable, origin: ty });
        Some((free, self.substitute(body, &[free])))
    }

    /// Julia's `UnionAll(free, body)`. It returns `body` if `free` is not a `Node::Free` that occurs in it.
    pub fn close(&self, free: Term, body: Term) -> Term {
        match self[free] {
            Node::Free { variable, .. } => self.quantify(variable, self.bind(free, self.shift(body, 1), 0)),
            _ => body,
        }
    }

    /// Replaces `free` by the variable of the `Where` that is `depth` levels out.
    pub(super) fn bind(&self, free: Term, term: Term, depth: u32) -> Term {
        if term == free {
            self.intern(Node::Bound(depth))
        } else if self.summary(term).has_free {
            crate::recurse(|| self.rebuild(term, &mut |child, binders| self.bind(free, child, depth + binders)))
        } else {
            term
        }
    }

    fn apply_where(&self, head: Term, parameters: &[Term]) -> Checked<Term> {
        let mut body = head;
        for (at, &parameter) in parameters.iter().enumerate() {
            let Node::Where { variable, body: inner } = self[body] else { return Err(ApplyError::TooManyParameters) };
            // As in Julia, bounds that depend on another variable are checked only where a named type declares them.
            if self.is_closed(variable.lower) && self.is_closed(variable.upper) {
                self.check_bounds(variable, &parameters[..at], parameter)?;
            }
            body = inner;
        }
        self.instantiate(body, parameters, 0, Supertypes::Checked)
    }

    /// [`Universe::substitute`] under `depth` of the term's own `Where`s, checking each type that it makes.
    fn instantiate(&self, term: Term, values: &[Term], depth: u32, supertypes: Supertypes) -> Checked<Term> {
        if self.summary(term).loose <= depth {
            return Ok(term);
        }
        if let Node::Bound(index) = self[term] {
            return Ok(self.replace_variable(index - depth, depth, values));
        }
        let mut children = Terms::new();
        let mut outcome = Ok(());
        self.for_each_part(term, |child, binders| {
            if outcome.is_ok() {
                outcome = crate::recurse(|| self.instantiate(child, values, depth + binders, supertypes))
                    .map(|new| children.push(new));
            }
        });
        outcome?;
        match self[term] {
            Node::Data { name: TypeName::TUPLE, .. } => self.check_elements(&children)?,
            Node::Data { name, .. } => {
                self.check_parameters(name, &children)?;
                if supertypes == Supertypes::Checked {
                    self.check_supertypes(name, &children)?;
                }
            }
            Node::Union(_) | Node::Where { .. } => self.check_types(&children)?,
            Node::Vararg { count: Some(_), .. } => self.check_count(children[1])?,
            _ => {}
        }
        let mut children = children.into_iter();
        Ok(self.rebuild(term, &mut |child, _| children.next().unwrap_or(child)))
    }

    fn check_supertypes(&self, name: TypeName, parameters: &[Term]) -> Checked {
        let declared = self.definition(name).supertype;
        if self.is_closed(declared) {
            return Ok(());
        }
        match self[self.instantiate(declared, parameters, 0, Supertypes::Unchecked)?] {
            Node::Data { name, ref parameters } => crate::recurse(|| self.check_supertypes(name, parameters)),
            _ => Ok(()),
        }
    }

    fn check_parameters(&self, name: TypeName, parameters: &[Term]) -> Checked {
        for (at, (&variable, &parameter)) in self.definition(name).parameters.iter().zip(parameters).enumerate() {
            self.check_bounds(variable, &parameters[..at], parameter)?;
        }
        match *parameters {
            [names, types] if name == TypeName::NAMED_TUPLE && self.is_closed(names) && self.is_closed(types) => {
                self.check_names(names, types)
            }
            [atomicity, _, space] if matches!(name, TypeName::MEMORY | TypeName::MEMORY_REF) => {
                let is_not = |&(value, wanted): &(Term, TypeName)| {
                    !self.is_variable(value) && self.name_of(self.type_of(value)) != Some(wanted)
                };
                let invalid = [(atomicity, TypeName::SYMBOL), (space, TypeName::ADDR_SPACE)].into_iter().find(is_not);
                invalid.map_or(Ok(()), |(value, _)| Err(ApplyError::InvalidParameter(value)))
            }
            _ => Ok(()),
        }
    }

    fn check_bounds(&self, variable: Variable, earlier: &[Term], parameter: Term) -> Checked {
        let bound = |declared| self.instantiate(declared, earlier, 0, Supertypes::Unchecked);
        let (lower, upper) = (bound(variable.lower)?, bound(variable.upper)?);
        if (lower, upper) == (Term::BOTTOM, Term::ANY) || !self.is_closed(parameter) {
            return Ok(());
        }
        let holds = |a, b| self.decide_subtype(a, b).ok_or(ApplyError::Undecided);
        let within = self.is_type(parameter)
            && (!self.is_closed(lower) || holds(lower, parameter)?)
            && (!self.is_closed(upper) || holds(parameter, upper)?);
        within
            .then_some(())
            .ok_or(ApplyError::OutOfBounds { variable: Variable { lower, upper, ..variable }, parameter })
    }

    fn check_names(&self, names: Term, types: Term) -> Checked {
        let is_tuple = self.name_of(self.type_of(names)) == Some(TypeName::TUPLE);
        // Julia accepts a `where` only if it can simplify it away.
        if types != Term::BOTTOM && !matches!(self[types], Node::Data { .. }) {
            return Err(ApplyError::Undecided);
        }
        let has_length = |shape: TupleShape, length| shape.repeated.is_none() && shape.fixed.len() == length;
        let valid = self.as_fields(names).filter(|_| is_tuple).is_some_and(|symbols| {
            let mut seen = rustc_hash::FxHashSet::default();
            symbols.iter().all(|&symbol| self.as_symbol(symbol).is_some() && seen.insert(symbol))
                && (types == Term::BOTTOM
                    || self.tuple_shape(types).is_some_and(|shape| has_length(shape, symbols.len())))
        });
        if types == Term::BOTTOM && names == Term::EMPTY_TUPLE {
            return Err(ApplyError::EmptyElement);
        }
        valid.then_some(()).ok_or(ApplyError::InvalidNames(names))
    }

    fn check_elements(&self, elements: &[Term]) -> Checked {
        for (at, &element) in elements.iter().enumerate() {
            match self[element] {
                Node::Bottom => return Err(ApplyError::EmptyElement),
                Node::Vararg { .. } if at + 1 < elements.len() => return Err(ApplyError::MisplacedVararg),
                Node::Vararg { element, count: Some(count) } => match self.as_int(count) {
                    Some(1..) if element == Term::BOTTOM => return Err(ApplyError::EmptyElement),
                    Some(count) if count > LONGEST_EXPANSION => return Err(ApplyError::TooLong),
                    _ => {}
                },
                Node::Vararg { .. } => {}
                _ if !self.is_valid_parameter(element) => return Err(ApplyError::InvalidParameter(element)),
                _ => {}
            }
        }
        Ok(())
    }

    fn check_types(&self, types: &[Term]) -> Checked {
        let invalid = types.iter().find(|&&ty| !self.is_type(ty) && !self.is_variable(ty));
        invalid.map_or(Ok(()), |&value| Err(ApplyError::NotAType(value)))
    }

    fn check_count(&self, count: Term) -> Checked {
        let valid = self.is_variable(count) || self.as_int(count).is_some_and(|count| count >= 0);
        valid.then_some(()).ok_or(ApplyError::InvalidCount(count))
    }

    /// Symbols, plain data, and tuples and named tuples of those.
    fn is_plain_parameter(&self, value: Term) -> bool {
        match self[value] {
            Node::Symbol(_) => true,
            Node::Struct { ty, ref fields }
                if matches!(self.name_of(ty), Some(TypeName::TUPLE | TypeName::NAMED_TUPLE)) =>
            {
                fields.iter().all(|&field| crate::recurse(|| self.is_plain_parameter(field)))
            }
            _ => self.is_bits(self.type_of(value)),
        }
    }
}

fn is_unbounded(variable: &Variable) -> bool {
    (variable.lower, variable.upper) == (Term::BOTTOM, Term::ANY)
}
