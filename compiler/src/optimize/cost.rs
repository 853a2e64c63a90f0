//! What code costs to inline, and how much a callee may cost. The numbers are Julia's, because tools expect the same
//! calls to remain.

use inferry_ir::{Body, Builtin, Flags, Instruction, Node, Op, Operand, Term, Universe};

use crate::{
    Compiler,
    cache::Instance,
    infer::{Callee, Exit, Plan, Run, Typed},
    lattice::Fact,
    prepare::Prepared,
};

const CALL: u32 = 20;
const DYNAMIC_CALL: u32 = 1000;
const LOOP: u32 = 40;
const TUPLE_BONUS: u32 = 250;
/// Many instructions are free. Size counts too, or each link of a chain of such callees would copy all below it.
const SIZE_PER_UNIT: u32 = 8;
const PROHIBITIVE: u32 = 1 << 24;

fn of_builtin(builtin: Builtin) -> u32 {
    use Builtin as B;
    match builtin {
        B::GetField | B::Tuple | B::GetGlobal | B::Throw | B::FieldType | B::DoNotDelete | B::GetBindingType => 0,
        B::Egal | B::Isa | B::IfElse | B::TypeOf | B::TypeAssert | B::IsDefined | B::NFields | B::SizeOf => 1,
        B::SvecLen | B::SvecRef | B::MemoryRefNew | B::MemoryRefGet | B::MemoryRefIsAssigned => 1,
        B::SetField | B::SwapField | B::ModifyField | B::ReplaceField | B::SetFieldOnce => 3,
        B::SetGlobal | B::SwapGlobal | B::ModifyGlobal | B::ReplaceGlobal | B::SetGlobalOnce => 3,
        B::MemoryRefSet | B::MemoryRefOffset | B::CompilerBarrier | B::Finalizer => 5,
        B::Subtype | B::ApplyType | B::MemoryNew => 10,
        B::Applicable => 40,
        B::Expr | B::TypeVar => 100,
        B::ThrowMethodError => DYNAMIC_CALL,
        _ => CALL,
    }
}

/// `constants` has, for each operand, its value if it is known. A call marked `NOINLINE` is that of a primitive.
fn of_instruction(
    universe: &Universe,
    Instruction { op, flags, ty, .. }: Instruction,
    mut constants: impl ExactSizeIterator<Item = Option<Term>> + Clone,
) -> u32 {
    let first = if matches!(op, Op::Call | Op::Opaque) { constants.next().flatten() } else { None };
    match (op, first.map(|it| (Builtin::from_term(it), &universe[it]))) {
        (Op::Call, Some((Some(builtin), _))) if builtin != Builtin::Invoke => of_builtin(builtin),
        (Op::Call, Some((_, Node::Intrinsic(intrinsic)))) => {
            // An operation with a constant operand is often cheaper, as a division by one is.
            let mut types = constants.clone().flatten().filter(|&it| universe.is_type(it));
            let is_reduced = constants.len() >= 2 && constants.filter(Option::is_none).count() <= 1;
            if is_reduced && types.next().is_none() { intrinsic.cost().saturating_sub(1) / 2 } else { intrinsic.cost() }
        }
        (Op::Call | Op::Invoke, _) if ty == Term::BOTTOM => 0,
        (Op::Call, _) if !flags.contains(Flags::NOINLINE) => DYNAMIC_CALL,
        (Op::Call | Op::Invoke, _) => CALL,
        (Op::Opaque, Some((_, Node::Symbol(head)))) => {
            match (&**head, constants.next().flatten().and_then(|name| universe.as_symbol(name))) {
                ("foreigncall", Some("jl_string_ptr")) => 1,
                ("foreigncall", _) => CALL,
                ("invoke_modify", _) => CALL,
                ("copyast", _) => 100,
                _ => 0,
            }
        }
        (Op::Enter, _) => PROHIBITIVE,
        _ => 0,
    }
}

pub(super) fn of_body(universe: &Universe, body: &Body) -> u32 {
    let mut total = 0u32;
    for block in 0..body.block_count() {
        for index in body.block(block) {
            let constant = |operand: &Operand| if let Operand::Constant(value) = *operand { Some(value) } else { None };
            let constants = body.operands(index).iter().map(constant);
            total = total.saturating_add(of_instruction(universe, *body.instruction(index), constants));
        }
        total = total.saturating_add(LOOP * u32::from(body.successors(block).any(|target| target <= block)));
    }
    total.max((body.instructions().len() + body.sites.len()) as u32 / SIZE_PER_UNIT)
}

/// The highest cost at which a call with these flags inlines the instance, unless it never does.
pub(super) fn budget(compiler: &Compiler, instance: &Instance, call: Flags) -> Option<u32> {
    let (universe, key) = (&*compiler.universe, compiler.cache.key(instance.key));
    let (context, typed) = (compiler.contexts.get(key.context), instance.typed.as_ref()?);
    let head = &compiler.methods.get(typed.owner).method.head;
    let is_asked = head.flags.contains(Flags::INLINE);
    if !context.inlining || call.contains(Flags::NOINLINE) || typed.transparent_recursion {
        return None;
    }
    if call.contains(Flags::INLINE) || is_asked && universe.is_dispatch_tuple(key.signature) {
        return Some(u32::MAX);
    }
    if head.flags.contains(Flags::NOINLINE) || instance.outcome.fact == Fact::BOTTOM && !is_asked {
        return None;
    }
    let result = compiler.lattice.type_of(instance.outcome.fact);
    let gives_tuple = !universe.is_concrete(result) && universe.is_subtype(result, Term::TUPLE);
    let is_protocol = head.namespace == Term::BASE
        && matches!(universe.as_symbol(head.name), Some("iterate" | "unsafe_convert" | "cconvert"));
    let factor = 1 + 19 * u32::from(is_asked) + 4 * u32::from(is_protocol);
    Some(context.inline_cost.saturating_mul(factor).saturating_add(TUPLE_BONUS * u32::from(gives_tuple)))
}

/// Whether the instance will be inlined, as far as can be told without making its code.
pub(crate) fn seems_inlinable(compiler: &Compiler, instance: &Instance, call: Flags) -> bool {
    estimate_if_inlined(compiler, instance, call).is_some()
}

fn estimate_if_inlined(compiler: &Compiler, instance: &Instance, call: Flags) -> Option<u32> {
    let estimate = instance.typed.as_ref()?.estimate;
    budget(compiler, instance, call).filter(|&budget| estimate <= budget.saturating_add(budget / 4)).map(|_| estimate)
}

/// Whether the estimate, which counts code that simplification removes, is so high that the code is not worth making.
pub(super) fn is_hopeless(estimate: u32, budget: u32) -> bool {
    estimate / 3 > budget.max(CALL)
}

/// Fills in what the optimiser wants to know of an instance before it makes its code.
pub(crate) fn assess(run: &Run, prepared: &Prepared, typed: &mut Typed) {
    let (compiler, body) = (run.compiler, &prepared.body);
    let (mut total, mut transparent_recursion) = (0u32, false);
    for (block, exit) in (0..).zip(&typed.exits) {
        let end = match *exit {
            Exit::Unreached => continue,
            Exit::StopsAt(end) => end,
            Exit::Ends(taken) => {
                let loops = body.successors(block).zip(taken).any(|(target, taken)| taken && target <= block);
                let catches =
                    body.successors(block).nth(1).is_some_and(|it| typed.exits[it as usize] != Exit::Unreached);
                total = total.saturating_add(LOOP * u32::from(loops));
                body.block(block).end - u32::from(!catches)
            }
        };
        for index in body.block(block).start..end {
            let (instruction, finding) = (body.instruction(index), typed.findings[index as usize]);
            let is_unused = prepared.users(prepared.argument_count + index).is_empty();
            if finding.outcome.effects.is_removable()
                && instruction.op != Op::Enter
                && (is_unused || finding.outcome.fact.constant().is_some())
            {
                continue;
            }
            let plan = typed.plan(index);
            let cases = plan.map_or(&[][..], Plan::cases);
            if cases.is_empty() && !matches!(plan, Some(Plan::Splat { .. })) {
                let constants = typed.operands[body.operand_range(index)].iter().map(|fact| fact.constant());
                let flags = if matches!(plan, Some(Plan::Primitive(_))) { Flags::NOINLINE } else { Flags::empty() };
                let ty = if finding.outcome.fact == Fact::BOTTOM { Term::BOTTOM } else { Term::ANY };
                total = total.saturating_add(of_instruction(
                    run.universe,
                    Instruction { flags, ty, ..*instruction },
                    constants,
                ));
            }
            for case in cases {
                let callee = if let Callee::Inferred(id) = case.callee { Some(compiler.cache.get(id)) } else { None };
                let inlined = callee.and_then(|callee| estimate_if_inlined(compiler, callee, instruction.flags));
                total = total.saturating_add(inlined.unwrap_or(CALL * u32::from(case.outcome.fact != Fact::BOTTOM)));
                transparent_recursion |= super::inline::is_transparent(compiler, case, instruction.flags)
                    && callee.is_none_or(|it| it.typed.as_ref().is_some_and(|typed| typed.transparent_recursion));
            }
        }
    }
    (typed.estimate, typed.transparent_recursion) = (total, transparent_recursion);
}
