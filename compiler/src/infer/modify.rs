//! The builtins that apply an operator to a stored value, such as `modifyfield!`. Settling the operator's method spares
//! a dispatch, and lets an overlay method take effect.

use inferry_ir::{Builtin, Intrinsic, Node, TypeName};

use super::{
    Plan, Run,
    call::{Call, Inferred},
};
use crate::lattice::Fact;

impl Run<'_> {
    /// Gives a call of a builtin or intrinsic the plan `Modify`, if it applies an operator that has one method there.
    #[inline]
    pub(super) fn settle_operator(&mut self, call: &Call, inferred: &mut Inferred) -> Option<()> {
        let (universe, lattice) = (self.universe, self.lattice);
        let callee = call.arguments[0].constant()?;
        let position = match (Builtin::from_term(callee), &universe[callee]) {
            (Some(Builtin::ModifyField | Builtin::ModifyGlobal), _) => 3,
            (Some(Builtin::MemoryRefModify), _) | (_, Node::Intrinsic(Intrinsic::AtomicPointermodify)) => 2,
            _ => return None,
        };
        let &[operator, operand] = call.arguments.get(position..position + 2)? else { return None };
        // The result is the pair of the old value and the new.
        let stored = universe.parameters_of(lattice.type_of(inferred.outcome.fact), TypeName::PAIR)?[0];
        let arguments = [operator, lattice.of_type(stored), operand.standalone()];
        if arguments.contains(&Fact::BOTTOM) || lattice.as_repeated(operand).is_some() {
            return None;
        }
        if let Plan::Dispatch { mut cases, covered: true } = self.call(&call.inner(&arguments)).plan
            && cases.len() == 1
        {
            inferred.plan = Plan::Modify(cases.remove(0));
        }
        Some(())
    }
}
