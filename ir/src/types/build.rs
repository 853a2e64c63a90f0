//! Constructors that put types in normal form. None checks a parameter against its bounds.

use crate::{Node, Term, Terms, TypeName, Universe, Variable};

/// The longest tuple type that a `Vararg` with a known count is expanded to.
pub(super) const LONGEST_EXPANSION: i64 = 1 << 12;

impl Universe {
    /// The named type with exactly these parameters. Tuples go through [`Universe::tuple_type`].
    pub fn data(&self, name: TypeName, parameters: &[Term]) -> Term {
        self.intern(Node::Data { name, parameters: parameters.into() })
    }

    /// `Type{ty}`.
    pub fn singleton_type(&self, ty: Term) -> Term {
        *self.type_memo(ty).singleton_type.get_or_compute(|| self.data(TypeName::TYPE, &[ty]))
    }

    /// `Vararg{element}`, with no count.
    pub fn vararg(&self, element: Term) -> Term {
        self.intern(Node::Vararg { element, count: None })
    }

    /// `Tuple{elements...}`, of which the last may be a `Vararg`. It is `Union{}` if an element is.
    pub fn tuple_type(&self, elements: &[Term]) -> Term {
        let mut parameters = Terms::from(elements);
        if let Some(&Node::Vararg { element, count }) = elements.last().map(|&last| &self[last]) {
            parameters.pop();
            let element = if element == Term::UNDEFINED { Term::ANY } else { element };
            match count.and_then(|count| self.as_int(count)) {
                Some(count @ 0..=LONGEST_EXPANSION) => parameters.extend((0..count).map(|_| element)),
                None if element == Term::BOTTOM && count.is_none() => {}
                _ => parameters.push(self.intern(Node::Vararg { element, count })),
            }
        }
        if parameters.contains(&Term::BOTTOM) {
            return Term::BOTTOM;
        }
        self.intern(Node::Data { name: TypeName::TUPLE, parameters })
    }

    /// The signature that `Core.invoke` looks up for a function of this type, if `arguments` is a tuple type.
    pub fn invoked_signature(&self, function: Term, arguments: Term) -> Option<Term> {
        let (variables, body) = self.unwrap(arguments);
        let declared = self.parameters_of(body, TypeName::TUPLE)?;
        let elements: Terms = [function].into_iter().chain(declared.iter().copied()).collect();
        Some(self.rewrap(&variables, self.tuple_type(&elements)))
    }

    /// The union of `types`, without the members that another member contains. Their order makes no difference.
    pub fn union(&self, types: &[Term]) -> Term {
        self.union_of_sorted(self.maximal_members(types))
    }

    /// Julia's `Union{types...}`, which is [`Universe::union`] up to the order of tied members.
    pub fn union_as_written(&self, types: &[Term]) -> Term {
        self.union_of_sorted(self.with_ties_as_written(self.maximal_members(types), types, |ty| self.is_bits(ty)))
    }

    fn maximal_members(&self, types: &[Term]) -> Terms {
        let mut members = self.sorted_members(types);
        let mut at = members.len();
        while at > 0 {
            at -= 1;
            let member = members[at];
            let contains = |&other: &Term| other != member && self.is_closed(other) && self.is_subtype(member, other);
            if members.contains(&Term::ANY) && member != Term::ANY
                || self.is_closed(member) && members.iter().any(contains)
            {
                members.remove(at);
            }
        }
        members
    }

    /// The union of `types`, as written, of which none contains another. It does not examine their definitions.
    pub fn union_of_distinct(&self, types: &[Term]) -> Term {
        self.union_of_sorted(self.with_ties_as_written(self.sorted_members(types), types, |_| false))
    }

    fn sorted_members(&self, types: &[Term]) -> Terms {
        let mut members: Terms = types.iter().flat_map(|ty| self.members(ty)).copied().collect();
        members.sort_unstable_by(|&a, &b| self.compare(a, b));
        members.dedup();
        members
    }

    fn union_of_sorted(&self, members: Terms) -> Term {
        match members[..] {
            [] => Term::BOTTOM,
            [only] => only,
            _ => self.intern(Node::Union(members)),
        }
    }

    /// `body where variable`, which is just the body if the variable does not occur, and just the variable's upper
    /// bound if the body is the variable.
    pub fn quantify(&self, variable: Variable, body: Term) -> Term {
        if body == Term::INNERMOST {
            variable.upper
        } else if self.occurs(0, body) {
            self.intern(Node::Where { variable, body })
        } else {
            self.substitute(body, &[Term::BOTTOM])
        }
    }

    /// The type that a name stands for alone, with every parameter quantified: `Array` for `Array{T, N}`.
    pub fn wrapper(&self, name: TypeName) -> Term {
        if name == TypeName::TUPLE {
            return Term::TUPLE;
        }
        *self.name_memo(name).wrapper.get_or_compute(|| {
            let variables = &self.definition(name).parameters;
            let parameters: Terms =
                (0..variables.len() as u32).rev().map(|index| self.intern(Node::Bound(index))).collect();
            let body = self.data(name, &parameters);
            variables.iter().rev().fold(body, |body, &variable| self.intern(Node::Where { variable, body }))
        })
    }
}
