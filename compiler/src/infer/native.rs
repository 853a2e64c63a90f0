//! A call that stays in the code runs as Julia compiles it, with no overlay method and no rule. A tool may also run it
//! as Inferry compiles it. So what is inferred of such a call must hold either way.

use std::sync::Arc;

use inferry_ir::{Flags, Node, StaticParameter};

use super::{Callee, Case, Piece, Plan, Run, call::Inferred};
use crate::{
    cache::{Key, Outcome},
    dispatch::Matches,
    effects::Effects,
    optimize,
};

impl Run<'_> {
    /// Notes that a lookup has found an overlay method, which native code would not.
    #[inline]
    pub(super) fn note_overlays(&mut self, found: &Matches) {
        let key = |method| self.compiler.methods.get(method).method.head.key;
        if found.matches.iter().any(|it| matches!(self.universe[key(it.method)], Node::Method { table: Some(_), .. })) {
            self.stack.top_mut().met_overlay = true;
        }
    }

    /// Runs `work`, and says whether a lookup of the current frame found an overlay method.
    #[inline]
    pub(super) fn watch_overlays<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        self.stack.top_mut().met_overlay = false;
        let result = work(self);
        (result, self.stack.top().met_overlay)
    }

    /// For a callee whose outcome rests on an overlay or a rule: either commits the optimiser to inlining it, or widens
    /// the outcome to cover the callee's native code too.
    pub(super) fn allow_for_native_callee(
        &mut self,
        case: &mut Case,
        key: Key,
        statics: &Arc<[StaticParameter]>,
        call: Flags,
        may_inline: bool,
    ) {
        let is_folded = case.outcome.effects.is_removable() && self.is_closed_constant(case.outcome);
        if may_inline && is_folded || self.stack.waiting {
            return;
        }
        if let (Callee::Inferred(id), true) = (&case.callee, may_inline && case.settled && !case.widened) {
            let callee = self.inspect(*id);
            case.must_inline = optimize::can_commit_to_inlining(self.compiler, case, callee, call);
            if case.must_inline {
                return;
            }
        }
        let context = self.compiler.contexts.native(self.universe, key.context);
        let native = self.solve(Key { context, ..key }, statics).outcome;
        case.outcome = self.either(case.outcome, native);
    }

    /// Infers a call statement. If the call may be left to native dispatch, which finds no overlay method, its outcome
    /// covers that too.
    #[inline]
    pub(super) fn allow_for_native_dispatch(&mut self, infer: impl Fn(&mut Self) -> Inferred) -> Inferred {
        let (mut inferred, met_overlay) = self.watch_overlays(&infer);
        if !met_overlay && inferred.outcome.effects.contains(Effects::HOLDS_NATIVELY) || self.stack.waiting {
            return inferred;
        }
        let is_folded = inferred.outcome.effects.is_removable() && self.is_closed_constant(inferred.outcome);
        if !is_folded && !self.is_resolved(&inferred.plan) {
            let context = self.compiler.contexts.native(self.universe, self.context_id());
            let own = std::mem::replace(&mut self.stack.top_mut().context, context);
            let native = infer(self).outcome;
            self.stack.top_mut().context = own;
            inferred.outcome = self.either(inferred.outcome, native);
            inferred.learnt.clear();
        }
        inferred.outcome.effects -= Effects::HOLDS_NATIVELY;
        inferred
    }

    fn is_closed_constant(&self, outcome: Outcome) -> bool {
        outcome.fact.constant().is_some_and(|value| self.universe.is_closed(value))
    }

    fn either(&self, own: Outcome, native: Outcome) -> Outcome {
        let fact = self.lattice.join(own.fact.standalone(), native.fact.standalone());
        Outcome::new(fact, own.effects & native.effects | Effects::HOLDS_NATIVELY)
    }

    /// Whether the code for the plan reaches the methods that inference found, with no dispatch at run time.
    fn is_resolved(&self, plan: &Plan) -> bool {
        match plan {
            Plan::AsWritten(_) | Plan::Primitive(None) | Plan::Modify(_) => false,
            Plan::Primitive(Some(_)) | Plan::Closure(_) | Plan::Invoke(_) => true,
            Plan::Dispatch { cases, covered } => {
                *covered && cases.len() == 1 || cases.iter().all(|case| optimize::is_always_routed(self.compiler, case))
            }
            Plan::Splat { pieces, call } => {
                let is_resolved = |piece: &Piece| match piece {
                    Piece::Fields(_) => true,
                    Piece::Iteration(steps) => steps.iter().all(|step| self.is_resolved(&step.plan)),
                };
                let is_builtin = matches!(**call, Plan::AsWritten(None));
                pieces.iter().all(is_resolved) && (is_builtin || inferry_ir::recurse(|| self.is_resolved(call)))
            }
        }
    }
}
