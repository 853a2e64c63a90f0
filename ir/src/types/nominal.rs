//! The tree of type names.

use crate::{Node, Term, TypeName, Universe};

impl Universe {
    /// The name of the declared supertype, if `name` is not `Any`.
    pub fn super_name(&self, name: TypeName) -> Option<TypeName> {
        (name != TypeName::ANY).then(|| self.name_of(self.definition(name).supertype)).flatten()
    }

    /// `name` and the names of its supertypes, ending with `Any`.
    #[inline]
    pub fn lineage(&self, name: TypeName) -> &[TypeName] {
        let compute = || std::iter::successors(Some(name), |&name| self.super_name(name)).collect::<Box<[_]>>();
        self.name_memo(name).lineage.get_or_compute(compute).as_ref()
    }

    /// Whether `name` is `ancestor` or is declared below it.
    #[inline]
    pub fn inherits(&self, name: TypeName, ancestor: TypeName) -> bool {
        name == ancestor || self.lineage(name).contains(&ancestor)
    }

    /// The parameters that a `Node::Data` gives to `ancestor`, in the same scope as its own.
    #[inline]
    pub fn parameters_as(&self, mut ty: Term, ancestor: TypeName) -> Option<&[Term]> {
        loop {
            match &self[ty] {
                Node::Data { name, parameters } if *name == ancestor => return Some(parameters),
                Node::Data { .. } if ty != Term::ANY => ty = self.supertype(ty),
                _ => return None,
            }
        }
    }
}
