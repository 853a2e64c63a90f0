//! Writes out a call by its plan: as a constant, a site to inline, an `Invoke`, a test for each case, or as it was.

use inferry_ir::{Builtin, Flags, Method, Node, Op, Operand, Term, TypeName};
use smallvec::SmallVec;

use super::{
    inline::{Chosen, Site},
    lower::{Arguments, Known, Lowering},
};
use crate::{
    Compiler, Error, Place, Remark,
    cache::Outcome,
    dispatch,
    effects::Effects,
    infer::{Case, Piece, Plan},
    lattice::{Fact, Facts},
};

/// How a call reaches one method without dispatch.
#[derive(Clone, Copy)]
enum Route<'a> {
    Constant(Operand),
    Inline(Chosen<'a>),
    /// With the `Node::Instance`.
    Invoke(Term),
}

/// Whether a call that fits the case is sent to its method by a test of types, whatever the other cases are.
pub(crate) fn is_always_routed(compiler: &Compiler, case: &Case) -> bool {
    compiler.universe.is_dispatch_tuple(case.signature)
}

impl<'a> Lowering<'_, 'a> {
    /// `op` is `Invoke` if the first argument is the instance to invoke.
    pub fn call(
        &mut self,
        op: Op,
        plan: &Plan,
        arguments: &[Known],
        outcome: Outcome,
        flags: Flags,
    ) -> Result<Operand, Error> {
        let resolved = match plan {
            Plan::AsWritten(None) => self.redundant_builtin(arguments, outcome),
            Plan::AsWritten(Some(reason)) => {
                self.remark(reason);
                self.redundant_builtin(arguments, outcome)
            }
            Plan::Primitive(settled) => Some(self.primitive(op, settled.as_deref(), arguments, outcome)),
            Plan::Closure(case) => match self.route(case, flags)? {
                Some(route @ (Route::Constant(_) | Route::Inline(_))) => {
                    let fields = self.lattice.known_fields(arguments[0].fact).unwrap_or_default();
                    let mut passed = Arguments::from(arguments);
                    passed[0] = self.element(arguments[0], 0, fields[0]);
                    Some(self.follow(route, case, &passed, flags))
                }
                _ => None,
            },
            Plan::Dispatch { cases, covered } => self.dispatch(cases, *covered, arguments, outcome, flags)?,
            Plan::Invoke(case) => {
                self.route(case, flags)?.map(|route| self.follow(route, case, &invoked(op, arguments), flags))
            }
            Plan::Modify(case) => self.native_instance(case).map(|instance| {
                let head = [self.universe.symbol("invoke_modify"), instance].map(Operand::Constant);
                self.native_call(Op::Opaque, outcome, head.into_iter().chain(arguments.iter().map(|it| it.operand)))
            }),
            Plan::Splat { pieces, call } => {
                let mut passed = Arguments::from(&[arguments[2]]);
                for (piece, &container) in pieces.iter().zip(&arguments[3..]) {
                    self.unpack(piece, arguments[1], container, flags, &mut passed)?;
                }
                Some(inferry_ir::recurse(|| self.call(Op::Call, call, &passed, outcome, flags))?)
            }
        };
        Ok(resolved.unwrap_or_else(|| self.native_call(op, outcome, arguments.iter().map(|it| it.operand))))
    }

    /// A call that may be a primitive. It names its method if that is settled, so that a tool sees through `invoke`.
    fn primitive(&mut self, op: Op, settled: Option<&Plan>, arguments: &[Known], outcome: Outcome) -> Operand {
        self.remark("the call may be a primitive of the context");
        self.optimizer.statistics.primitives_kept += 1;
        let call = self.editor.id_count() as u32;
        let target = settled.and_then(|plan| match plan {
            Plan::Invoke(case) => Some((self.instance(case, case.signature), invoked(op, arguments))),
            _ => Some((self.native_instance(&plan.cases()[0])?, arguments.into())),
        });
        let result = match target {
            Some((instance, passed)) => self.invoke(instance, outcome, &passed),
            None => self.native_call(op, outcome, arguments.iter().map(|it| it.operand)),
        };
        self.editor.add_flags(call, Flags::NOINLINE);
        result
    }

    fn invoke(&mut self, instance: Term, outcome: Outcome, arguments: &[Known]) -> Operand {
        let operands = [Operand::Constant(instance)].into_iter().chain(arguments.iter().map(|it| it.operand));
        self.native_call(Op::Invoke, outcome, operands)
    }

    fn remark(&mut self, message: &'static str) {
        self.remarks.push(Remark { origin: self.origin, message });
    }

    /// The argument that a builtin is known to give back, with nothing else to do.
    fn redundant_builtin(&mut self, arguments: &[Known], outcome: Outcome) -> Option<Operand> {
        let builtin = Builtin::from_term(arguments[0].fact.constant()?).filter(|_| outcome.effects.is_removable())?;
        match (builtin, &arguments[1..]) {
            (Builtin::TypeAssert, [value, _]) => Some(value.operand),
            (Builtin::IfElse, [condition, yes, no]) => {
                Some(if condition.fact.constant()?.as_bool()? { yes } else { no }.operand)
            }
            (Builtin::ApplyIterate, [_, callee, tuple])
                if callee.fact == Fact::Constant(Builtin::Tuple.term())
                    && self.lattice.is_within(tuple.fact, Term::TUPLE) =>
            {
                Some(tuple.operand)
            }
            _ => None,
        }
    }

    /// A call that native code will serve. That code asks its own compiler for `return_type`. So where our type rests
    /// on our answer the result is tested, and one of another type, such as an empty array with other elements, is
    /// made into the value that our answer gives.
    fn native_call(&mut self, op: Op, outcome: Outcome, operands: impl IntoIterator<Item = Operand>) -> Operand {
        if outcome.effects.contains(Effects::NO_RETURN_TYPE_CALL) {
            return Operand::Result(self.emit(op, outcome, operands));
        }
        let result =
            Operand::Result(self.emit(op, Outcome::new(Fact::ANY, outcome.effects - Effects::NOTHROW), operands));
        let fact = self.lattice.widen_to_type(outcome.fact);
        if fact == Fact::BOTTOM {
            // Our code throws here, which native code has not done.
            return self
                .builtin(Builtin::TypeAssert, Outcome::THROWS, [result, Operand::Constant(Term::BOTTOM)])
                .operand;
        } else if fact == Fact::ANY || self.as_constant(outcome.fact).is_some() {
            return result;
        }
        let ty = Operand::Constant(self.lattice.type_of(fact));
        let (otherwise, join) = (self.editor.new_label(), self.editor.new_label());
        self.test(result, ty, otherwise);
        let usual = self.narrow(result, fact).operand;
        let first = self.emit_control(Op::Goto, [Operand::Block(join)]);
        self.start_block(otherwise);
        let head = Operand::Constant(self.universe.symbol("coerce"));
        let coerced = Operand::Result(self.emit(Op::Opaque, Outcome::UNKNOWN, [head, ty, result]));
        let coerced = self.builtin(Builtin::TypeAssert, Outcome::new(fact, Effects::THROWS), [coerced, ty]).operand;
        let second = self.emit_control(Op::Goto, [Operand::Block(join)]);
        self.start_block(join);
        let edges = [Operand::Block(first), usual, Operand::Block(second), coerced];
        Operand::Result(self.emit(Op::Phi, Outcome::total(fact), edges))
    }

    /// Goes to `otherwise` unless the value has the type.
    fn test(&mut self, value: Operand, ty: Operand, otherwise: u32) {
        let fits = self.builtin(Builtin::Isa, Outcome::total(Fact::BOOL), [value, ty]);
        let next = self.editor.new_label();
        let branch = Outcome::new(Fact::ANY, Effects::UNKNOWN | Effects::NOTHROW);
        self.emit(Op::Branch, branch, [fits.operand, Operand::Block(next), Operand::Block(otherwise)]);
        self.start_block(next);
    }

    fn route(&mut self, case: &Case, flags: Flags) -> Result<Option<Route<'a>>, Error> {
        if let Some(constant) = self.as_constant(case.outcome.fact).filter(|_| case.outcome.effects.is_removable()) {
            return Ok(Some(Route::Constant(constant)));
        }
        match self.optimizer.choose(case, flags, Place { method: self.method, statement: self.origin.statement })? {
            Ok(chosen) => return Ok(Some(Route::Inline(chosen))),
            Err(reason) => self.remark(reason),
        }
        Ok(self.native_instance(case).map(Route::Invoke))
    }

    fn instance(&self, case: &Case, signature: Term) -> Term {
        let method = self.optimizer.compiler.methods.get(case.method).method.head.key;
        self.universe.intern(Node::Instance { method, signature })
    }

    /// The instance to invoke, unless the call is better left to dispatch, which never finds an overlay method.
    fn native_instance(&self, case: &Case) -> Option<Term> {
        let method = &self.optimizer.compiler.methods.get(case.method).method;
        let is_overlay = matches!(self.universe[method.head.key], Node::Method { table: Some(_), .. });
        Some(self.instance(case, self.native_signature(method, case).or(is_overlay.then_some(case.signature))?))
    }

    /// The signature that native code for the case is compiled for, if one such serves all its calls. Otherwise
    /// dispatch finds better code than an `Invoke` would.
    fn native_signature(&self, method: &Method, case: &Case) -> Option<Term> {
        let (universe, head) = (self.universe, &method.head);
        if head.generated {
            return Some(case.signature).filter(|&it| case.settled && universe.is_dispatch_tuple(it));
        }
        let signature = dispatch::unspecialize(universe, method, case.signature);
        let elements = universe.parameters_of(signature, TypeName::TUPLE).filter(|_| case.settled)?;
        let specialized = head.argument_count as usize + head.max_varargs.map_or(1, usize::from);
        let is_served = |(position, &ty): (usize, &Term)| {
            if universe.is_dispatch_leaf(ty) {
                return true;
            }
            let declared = dispatch::declared_type(universe, method, position);
            let is_called = (1..=32).contains(&position) && head.called >> (position - 1) & 1 == 1;
            let is_general =
                |bound| declared.is_some_and(|it| universe.is_subtype(bound, it)) && universe.is_subtype(ty, bound);
            ty.is_kind() && declared == Some(ty)
                || dispatch::is_unspecialized(method, position) && declared.is_some()
                || head.vararg && elements.len() > specialized && position + 1 >= specialized && declared.is_some()
                || !is_called && (is_general(Term::FUNCTION) || is_general(Term::TYPE))
        };
        (elements.iter().enumerate().all(is_served) && universe.is_subtype(signature, method.signature(universe)))
            .then_some(signature)
    }

    fn follow(&mut self, route: Route<'a>, case: &Case, arguments: &[Known], flags: Flags) -> Operand {
        let operands = |arguments: &[Known]| arguments.iter().map(|it| it.operand).collect::<SmallVec<_, 8>>();
        match route {
            Route::Constant(constant) => constant,
            Route::Invoke(instance) => self.invoke(instance, case.outcome, arguments),
            Route::Inline(chosen) => {
                let head = &self.optimizer.compiler.methods.get(chosen.owner).method.head;
                let (fixed, rest) = arguments.split_at(head.argument_count as usize - usize::from(head.vararg));
                let tail = head.vararg.then(|| {
                    let tuple = self.lattice.tuple(&rest.iter().map(|it| it.fact).collect::<Facts>());
                    self.builtin(Builtin::Tuple, Outcome::total(tuple), operands(rest)).operand
                });
                let call = self.emit(Op::Call, case.outcome, operands(fixed).into_iter().chain(tail));
                self.sites.push(Site { call, chosen, flags });
                Operand::Result(call)
            }
        }
    }

    /// None if the call is best left to dispatch.
    fn dispatch(
        &mut self,
        cases: &[Case],
        covered: bool,
        arguments: &[Known],
        outcome: Outcome,
        flags: Flags,
    ) -> Result<Option<Operand>, Error> {
        if let ([case], true) = (cases, covered) {
            return Ok(self.route(case, flags)?.map(|route| self.follow(route, case, arguments, flags)));
        }
        let universe = self.universe;
        let mut routes = SmallVec::<(&Case, Route), 4>::new();
        for (at, case) in cases.iter().enumerate() {
            let declared = self.optimizer.compiler.methods.get(case.method).method.signature(universe);
            let is_testable = universe.field_types(case.signature).is_some_and(|it| it.len() == arguments.len())
                && universe.is_subtype(case.signature, declared);
            let is_rest = covered && at + 1 == cases.len() && routes.len() == at;
            if is_testable || is_rest {
                routes.extend(self.route(case, flags)?.map(|route| (case, route)));
            }
        }
        // Without its predecessors a case is certain only if it is for one concrete call.
        let is_complete = routes.len() == cases.len();
        routes.retain(|(case, _)| is_complete || is_always_routed(self.optimizer.compiler, case));
        if routes.is_empty() {
            return Ok(None);
        }
        let (join, mut edges) = (self.editor.new_label(), SmallVec::<Operand, 8>::new());
        let mut arrive = |this: &mut Self, value: Operand, fact: Fact| match fact {
            Fact::BOTTOM => _ = this.emit_control(Op::Unreachable, []),
            _ => edges.extend([Operand::Block(this.emit_control(Op::Goto, [Operand::Block(join)])), value]),
        };
        for (at, &(case, route)) in routes.iter().enumerate() {
            let otherwise = (!(is_complete && covered && at + 1 == routes.len())).then(|| self.editor.new_label());
            let narrowed = self.select(case, arguments, otherwise);
            let value = self.follow(route, case, &narrowed, flags);
            arrive(self, value, case.outcome.fact);
            otherwise.into_iter().for_each(|label| self.start_block(label));
        }
        let operands = arguments.iter().map(|it| it.operand);
        if !is_complete {
            let value = self.native_call(Op::Call, outcome, operands);
            arrive(self, value, outcome.fact);
        } else if !covered {
            let value = self.builtin(Builtin::ThrowMethodError, Outcome::THROWS, operands).operand;
            arrive(self, value, Fact::BOTTOM);
        }
        self.start_block(join);
        Ok(Some(Operand::Result(self.emit(Op::Phi, Outcome::total(outcome.fact), edges))))
    }

    /// Goes to `otherwise`, if there is one, unless the arguments fit the case. Gives them the case's types.
    fn select(&mut self, case: &Case, arguments: &[Known], otherwise: Option<u32>) -> Arguments {
        let lattice = self.lattice;
        let Some(types) = self.universe.field_types(case.signature).filter(|it| it.len() == arguments.len()) else {
            return arguments.into();
        };
        for (argument, &ty) in arguments.iter().zip(types).filter(|(it, ty)| !lattice.is_within(it.fact, **ty)) {
            let Some(otherwise) = otherwise else { break };
            self.test(argument.operand, Operand::Constant(ty), otherwise);
        }
        let narrow = |(argument, &ty): (&Known, &Term)| match argument.fact {
            fact if lattice.is_within(fact, ty) => *argument,
            _ => self.narrow(argument.operand, lattice.of_type(ty)),
        };
        arguments.iter().zip(types).map(narrow).collect()
    }

    fn element(&mut self, container: Known, index: usize, fact: Fact) -> Known {
        let position = Operand::Constant(self.universe.int(index as i64 + 1));
        let is_svec = self.lattice.is_within(container.fact, Term::SIMPLE_VECTOR);
        self.builtin(
            if is_svec { Builtin::SvecRef } else { Builtin::GetField },
            Outcome::total(fact),
            [container.operand, position],
        )
    }

    /// Adds the elements of one splatted argument to `passed`.
    fn unpack(
        &mut self,
        piece: &Piece,
        iterate: Known,
        container: Known,
        flags: Flags,
        passed: &mut Arguments,
    ) -> Result<(), Error> {
        match piece {
            Piece::Fields(facts) => {
                passed.extend(facts.iter().enumerate().map(|(at, &fact)| self.element(container, at, fact)))
            }
            Piece::Iteration(steps) => {
                let mut state = None;
                for step in steps {
                    let arguments: Arguments = [iterate, container].into_iter().chain(state).collect();
                    let operand = self.call(Op::Call, &step.plan, &arguments, step.outcome, flags)?;
                    if let Some((element, next)) = step.pair {
                        let pair = Known { operand, fact: step.outcome.fact };
                        passed.push(self.element(pair, 0, element));
                        state = Some(self.element(pair, 1, next));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The function and arguments of an `Invoke` instruction or of a call of `Core.invoke`.
fn invoked(op: Op, arguments: &[Known]) -> Arguments {
    [arguments[1]].into_iter().chain(arguments[if op == Op::Invoke { 2 } else { 3 }..].iter().copied()).collect()
}
