//! A flattened function made ready to be copied to the calls that give it the same generic arguments.

use inferry_compiler::mandatory::Reason;
use inferry_ir::{Body, Editor, Instruction, Op, Operand, Term};
use rustc_hash::FxHashMap;

use crate::{
    coroutine::Coroutine,
    scan,
    substitute::Substitution,
    template::{BLOCK, Kind, Templates, VALUE, operand_type},
    types::DYNAMIC_SELF,
};

pub(crate) struct Instance {
    pub body: Body,
    /// The template of a branch that passes what the body returns, if it does return.
    pub returning: Option<Term>,
    /// The index of each `throw`, and the template of a branch that passes the same.
    pub throws: Vec<(u32, Term)>,
    pub coroutine: Option<Coroutine>,
    /// If it opens archetypes, each copy needs an instance of its own.
    pub has_archetype_ids: bool,
}

impl Instance {
    pub fn new(
        templates: &mut Templates,
        body: &Body,
        substitution: &Substitution,
        yields: bool,
    ) -> Result<Self, Reason> {
        let is_generic = !substitution.arguments.is_empty() || !substitution.reserved.is_empty();
        let (mut editor, mut archetypes) = (Editor::load(body), FxHashMap::default());
        for (id, instruction) in (1..).zip(body.instructions()) {
            let template = *templates.get(instruction.ty);
            if template.kind == Kind::Debug {
                // The code takes its call's debug scope, where the callee's variables do not exist.
                editor.erase(id);
            } else if is_generic && !template.text.is_empty()
                || template.has_archetype_ids
                || instruction.op == Op::AllocBox
            {
                let has_variable = instruction.op == Op::AllocBox;
                let text =
                    if has_variable { scan::elements(template.text).next().unwrap_or("") } else { template.text };
                let text = templates.with_fresh_ids(text, &mut archetypes);
                let text = if is_generic { substitution.apply(template.opcode, &text)? } else { text };
                // swiftc moves part of a `partial_apply` into a function of its own, which has no `self` to ask.
                let mentions = |text: &str| text.matches(DYNAMIC_SELF).count();
                if template.op == Op::PartialApply && mentions(&text) > mentions(template.text) {
                    return Err("the callee makes a closure over a generic argument that holds a dynamic `Self`");
                } else if template.opcode == "upcast" && is_trivial_cast(&text) {
                    let value = editor.operands(id)[0];
                    editor.replace(id, value);
                } else {
                    editor.set_instruction(id, templates.instruction(&text, instruction.origin));
                }
            }
        }
        let blocks = editor.prune();
        let body = editor.finish(&blocks);
        let (mut returning, mut throws) = (None, Vec::new());
        for index in (0..body.block_count()).map(|block| body.block(block).end - 1) {
            let Instruction { op, ty, .. } = *body.instruction(index);
            let template = *templates.get(ty);
            let mut branch = || match operand_type(template.text) {
                "" => templates.intern(&format!("br {BLOCK}")),
                ty => templates.intern(&format!("br {BLOCK}({VALUE} : ${ty})")),
            };
            match (op, template.kind) {
                (Op::Return, _) => returning = Some(branch()),
                (_, Kind::Throw) => throws.push((index, branch())),
                _ => {}
            }
        }
        let coroutine = yields.then(|| Coroutine::split(templates, &body)).transpose()?;
        Ok(Self { body, returning, throws, coroutine, has_archetype_ids: !archetypes.is_empty() })
    }

    /// Sends the ends of a copy, whose first instruction is `first`, to the blocks of the `try_apply` that it
    /// replaced. A call that has none promised that nothing is thrown.
    pub fn connect(
        &self,
        templates: &Templates,
        editor: &mut inferry_compiler::Watched,
        first: u32,
        ends: Option<Ends>,
    ) {
        let mut branch = |id: u32, ty: Option<Term>, block: Option<Operand>, value: Option<Operand>| {
            let origin = editor.instruction(id).origin;
            match ty.zip(block) {
                Some((ty, block)) => {
                    let value = value.or(editor.operands(id).first().copied());
                    let jump = Instruction { ty, ..Instruction::new(templates.get(ty).op, origin) };
                    editor.rewrite(id, jump, [block].into_iter().chain(value));
                }
                None => editor.rewrite(id, Instruction::new(Op::Unreachable, origin), []),
            }
        };
        for &(index, ty) in &self.throws {
            branch(first + index, Some(ty), ends.map(|ends| ends.error), None);
        }
        if let Some(Ends { call, outcome, normal, .. }) = ends {
            branch(outcome, self.returning, Some(normal), Some(Operand::Result(call)));
        }
    }
}

/// Where a `try_apply` goes on.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub call: u32,
    pub outcome: u32,
    pub normal: Operand,
    pub error: Operand,
}

/// swiftc refuses an `upcast` of a type to itself, which a generic one may become.
fn is_trivial_cast(text: &str) -> bool {
    text.contains(VALUE) && operand_type(text).split_once(" to $").is_some_and(|(from, to)| from == to)
}
