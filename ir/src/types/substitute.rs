//! Moving terms into and out of the scope of type variables.

use smallvec::SmallVec;

use crate::{Node, Term, Terms, TypeName, Universe, Variable};

impl Universe {
    /// Replaces the variables of the innermost `values.len()` enclosing `Where`s, listed outermost first, and takes
    /// `term` out of their scope.
    pub fn substitute(&self, term: Term, values: &[Term]) -> Term {
        self.map_loose(term, 0, &mut |index, depth| self.replace_variable(index, depth, values))
    }

    /// What substituting `values` makes of the `index`th loose variable, met under `depth` further `Where`s.
    pub(super) fn replace_variable(&self, index: u32, depth: u32, values: &[Term]) -> Term {
        let count = values.len() as u32;
        match count.checked_sub(index + 1) {
            Some(at) => self.shift(values[at as usize], depth),
            None => self.intern(Node::Bound(index - count + depth)),
        }
    }

    /// Puts `term` inside `by` more `Where`s.
    pub fn shift(&self, term: Term, by: u32) -> Term {
        if by == 0 {
            return term;
        }
        self.map_loose(term, 0, &mut |index, depth| self.intern(Node::Bound(index + by + depth)))
    }

    /// Whether the variable of the `index`th enclosing `Where` occurs in `term`.
    pub fn occurs(&self, index: u32, term: Term) -> bool {
        match self.summary(term).loose.checked_sub(index + 1) {
            None => return false,
            Some(0) => return true,
            Some(_) => {}
        }
        crate::recurse(|| self.any_part(term, |part, binders| self.occurs(index + binders, part)))
    }

    /// Whether `test` holds for a child, as [`Universe::for_each_part`] gives them.
    pub(super) fn any_part(&self, term: Term, test: impl Fn(Term, u32) -> bool) -> bool {
        let mut found = false;
        self.for_each_part(term, |part, binders| found = found || test(part, binders));
        found
    }

    /// Visits the children of a type as [`Universe::rebuild`] does, and all children of any other term.
    pub(super) fn for_each_part(&self, term: Term, mut visit: impl FnMut(Term, u32)) {
        match self[term] {
            Node::Where { variable, body } => {
                visit(variable.lower, 0);
                visit(variable.upper, 0);
                visit(body, 1);
            }
            ref node => node.for_each_child(|child| visit(child, 0)),
        }
    }

    /// Takes off the outer `Where`s: their variables, outermost first, and the body inside their scope.
    pub fn unwrap(&self, mut ty: Term) -> (SmallVec<Variable, 4>, Term) {
        let mut variables = SmallVec::new();
        while let Node::Where { variable, body } = self[ty] {
            variables.push(variable);
            ty = body;
        }
        (variables, ty)
    }

    /// Quantifies `body` again by those of `variables`, from [`Universe::unwrap`], that it uses.
    pub fn rewrap(&self, variables: &[Variable], body: Term) -> Term {
        if self.summary(body).loose == 0 {
            return body;
        }
        variables.iter().rev().fold(body, |body, &variable| self.quantify(variable, body))
    }

    /// The body of a type without its outer `Where`s.
    pub fn unwrapped(&self, mut ty: Term) -> Term {
        while let Node::Where { body, .. } = self[ty] {
            ty = body;
        }
        ty
    }

    /// Rebuilds `term`, which is under `depth` of its own `Where`s, with `replace(index, depth)` for each variable
    /// bound outside it.
    fn map_loose(&self, term: Term, depth: u32, replace: &mut dyn FnMut(u32, u32) -> Term) -> Term {
        if self.summary(term).loose <= depth {
            return term;
        }
        if let Node::Bound(index) = self[term] {
            return replace(index - depth, depth);
        }
        crate::recurse(|| self.rebuild(term, &mut |child, binders| self.map_loose(child, depth + binders, replace)))
    }

    /// Rebuilds a type, `SimpleVector` or syntax tree in normal form, with `change(child, binders)` for each child.
    /// `binders` is 1 for the body of a `Where` and otherwise 0. Other terms are returned as they are.
    pub fn rebuild(&self, term: Term, change: &mut dyn FnMut(Term, u32) -> Term) -> Term {
        let mut all = |terms: &[Term]| terms.iter().map(|&child| change(child, 0)).collect::<Terms>();
        match self[term] {
            Node::Data { name: TypeName::TUPLE, ref parameters } => self.tuple_type(&all(parameters)),
            Node::Data { name, ref parameters } => self.intern(Node::Data { name, parameters: all(parameters) }),
            Node::Union(ref members) => self.union_as_written(&all(members)),
            Node::Struct { ty: Term::SIMPLE_VECTOR, ref fields } => self.svec(&all(fields)),
            Node::Syntax { head, ref arguments } => self.intern(Node::Syntax { head, arguments: all(arguments) }),
            Node::Where { variable, body } => {
                let variable =
                    Variable { lower: change(variable.lower, 0), upper: change(variable.upper, 0), ..variable };
                self.quantify(variable, change(body, 1))
            }
            Node::Vararg { element, count } => {
                self.intern(Node::Vararg { element: change(element, 0), count: count.map(|count| change(count, 0)) })
            }
            _ => term,
        }
    }
}
