//! The built-in conditions that a check can deny, as tests of one instruction of compiled code.

use inferry_ir::{Body, Builtin, Matcher, Node, Op, Term, Terms, TypeName, Universe};

use crate::{Compiler, Error, Job};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    DynamicDispatch,
    NoMethod,
    Allocation,
    AbstractResult,
    NonPrimitive,
}

/// What an instruction calls.
#[derive(Clone, Copy)]
pub(super) enum Callee {
    /// A builtin that calls nothing itself, or else an intrinsic.
    BuiltIn(Option<Builtin>),
    /// Its method is settled.
    Static(Term),
    /// Dispatch finds its method when it runs. With the signature.
    Dynamic(Term),
}

pub(super) struct Statement<'a> {
    pub compiler: &'a Compiler,
    pub job: &'a Job<'a>,
    pub body: &'a Body,
    pub matcher: &'a Matcher<'a>,
    pub index: u32,
}

/// The parts of the names by which Julia's runtime shows that a function makes an object.
const ALLOCATING_NAMES: [&str; 6] = ["_alloc", "_new_", "_copy", "_to_string", "_to_genericmemory", "_rehash"];

impl Statement<'_> {
    fn signature(&self, skipped: usize) -> Term {
        let types: Terms = self.matcher.operands(self.index).skip(skipped).map(|value| value.ty).collect();
        self.compiler.universe.tuple_type(&types)
    }

    fn constant(&self, position: usize) -> Option<Term> {
        self.matcher.operands(self.index).nth(position)?.constant
    }

    pub fn callee(&self) -> Option<Callee> {
        use Builtin::{ApplyIterate, Invoke, InvokeInWorld, InvokeLatest};
        let universe = &*self.compiler.universe;
        let first = || self.matcher.operands(self.index).next();
        Some(match (self.body.instruction(self.index).op, self.constant(0)) {
            (Op::Invoke, _) => Callee::Static(self.signature(1)),
            (Op::Call, Some(callee)) if universe.isa(callee, Term::BUILTIN) => match Builtin::from_term(callee) {
                Some(ApplyIterate | Invoke | InvokeInWorld | InvokeLatest) => Callee::Dynamic(self.signature(0)),
                builtin => Callee::BuiltIn(builtin),
            },
            (Op::Call, _) if universe.name_of(first()?.ty) == Some(TypeName::OPAQUE_CLOSURE) => {
                Callee::Static(self.signature(0))
            }
            (Op::Call, _) => Callee::Dynamic(self.signature(0)),
            _ => return None,
        })
    }

    pub fn is_primitive(&self, signature: Term) -> bool {
        self.job.context.may_be_primitive(&self.compiler.universe, signature)
    }

    /// What to say of the instruction, if the condition holds for it.
    pub fn test(&self, condition: Condition) -> Option<String> {
        let (compiler, universe) = (self.compiler, &*self.compiler.universe);
        let (callee, ty) = (self.callee(), self.body.instruction(self.index).ty);
        match (condition, callee) {
            (Condition::DynamicDispatch, Some(Callee::Dynamic(call))) => {
                let is_kept = self.is_primitive(call) && universe.is_dispatch_tuple(call);
                (!is_kept).then(|| format!("`{}` is dispatched at run time", compiler.call_name(call)))
            }
            (Condition::NoMethod, Some(Callee::Dynamic(call))) if ty == Term::BOTTOM => {
                let is_builtin = self.constant(0).and_then(Builtin::from_term).is_some();
                let found = compiler.method_instances(self.job.world, self.job.context, call);
                let is_missing = !is_builtin && matches!(found, Err(Error::NoMethod { .. }));
                is_missing.then(|| format!("no method matches `{}`", compiler.call_name(call)))
            }
            (Condition::NoMethod, Some(Callee::BuiltIn(Some(Builtin::ThrowMethodError)))) => {
                Some(format!("no method matches some calls of `{}`", compiler.call_name(self.signature(1))))
            }
            (Condition::Allocation, _) => {
                self.allocates(universe, callee).then(|| format!("a `{:.200}` is allocated", universe.display(ty)))
            }
            (Condition::AbstractResult, Some(Callee::Static(call) | Callee::Dynamic(call)))
                if is_abstract(universe, ty) =>
            {
                Some(format!(
                    "`{}` gives a `{:.200}`, which is not concrete",
                    compiler.call_name(call),
                    universe.display(ty)
                ))
            }
            (Condition::NonPrimitive, Some(Callee::Static(call) | Callee::Dynamic(call)))
                if !self.is_primitive(call) =>
            {
                Some(format!("`{}` is neither a primitive nor a builtin", compiler.call_name(call)))
            }
            _ => None,
        }
    }

    fn allocates(&self, universe: &Universe, callee: Option<Callee>) -> bool {
        let instruction = self.body.instruction(self.index);
        let name = |position| self.constant(position).and_then(|it| universe.as_symbol(it)).unwrap_or_default();
        match (instruction.op, callee) {
            (Op::New | Op::SplatNew, _) => universe.is_mutable(instruction.ty) || !universe.is_concrete(instruction.ty),
            (Op::AllocBox | Op::PartialApply, _) => true,
            (_, Some(Callee::BuiltIn(Some(builtin)))) => {
                matches!(builtin, Builtin::MemoryNew | Builtin::Svec | Builtin::Expr | Builtin::TypeVar)
            }
            (Op::Opaque, _) if name(0) == "foreigncall" => {
                let is_object = universe.is_mutable(instruction.ty) || !universe.is_concrete(instruction.ty);
                is_object && name(1).contains("jl_") && ALLOCATING_NAMES.iter().any(|part| name(1).contains(part))
            }
            (Op::Opaque, _) => matches!(name(0), "new_opaque_closure" | "copyast"),
            _ => false,
        }
    }

    /// The `Node::Instance` that the instruction invokes, as its method and signature.
    pub fn invoked(&self) -> Option<(Term, Term)> {
        match (self.body.instruction(self.index).op, &self.compiler.universe[self.constant(0)?]) {
            (Op::Invoke, &Node::Instance { method, signature }) => Some((method, signature)),
            _ => None,
        }
    }
}

/// `Type{T}` has one value, and `Union{}` none, so neither leaves anything to find out at run time.
pub fn is_abstract(universe: &Universe, ty: Term) -> bool {
    ty != Term::BOTTOM && !universe.is_concrete(ty) && !universe.is_dispatch_leaf(ty)
}
