//! Which calls are inlined. Transparent calls always are, and others by policy; both go through `Editor::splice`.
//!
//! Policy never enters an instance whose transparent calls lead back to a caller. So when making code comes round to
//! an instance that is still open, every call on the way was transparent, and that is the cycle to report.

use inferry_ir::{Editor, Flags, Node, Operand, Splice, Term};
use smallvec::SmallVec;

use super::{Code, Optimizer, cost};
use crate::{
    Compiler, Error, Pass, Place,
    infer::{Callee, Case, Typed},
    prepare::MethodId,
};

/// No body grows past this many instructions by inlining.
const LARGEST_BODY: u32 = 1 << 20;

/// A call in an editor that is to be replaced by its callee's code.
pub(super) struct Site<'a> {
    /// Its operands are the callee's arguments, with a vararg tail packed.
    pub call: u32,
    pub chosen: Chosen<'a>,
    pub flags: Flags,
}

#[derive(Clone, Copy)]
pub(super) struct Chosen<'a> {
    pub code: &'a Code,
    /// The method whose body the code was made from.
    pub owner: MethodId,
    /// How sites name the callee.
    pub name: Term,
    pub mandatory: bool,
}

pub(super) fn is_transparent(compiler: &Compiler, case: &Case, call: Flags) -> bool {
    (call | compiler.methods.get(case.method).method.head.flags).contains(Flags::TRANSPARENT)
}

impl<'a> Optimizer<'a> {
    /// The code to put in place of a call at `place`, or why the call stays.
    pub(super) fn choose(
        &mut self,
        case: &Case,
        call: Flags,
        place: Place,
    ) -> Result<Result<Chosen<'a>, &'static str>, Error> {
        let compiler = self.compiler;
        let mandatory = is_transparent(compiler, case, call);
        let Some(id) = case.callee.instance().filter(|_| mandatory || matches!(case.callee, Callee::Inferred(_)))
        else {
            return Ok(Err("the call is recursive"));
        };
        let instance = compiler.cache.get(id);
        let Some(typed) = &instance.typed else { return Ok(Err("the method has no body for these types")) };
        let budget = match cost::budget(compiler, instance, call) {
            _ if mandatory && self.open.contains(&id) => return Err(Error::TransparentCycle { calls: vec![place] }),
            _ if mandatory => u32::MAX,
            _ if case.widened => return Ok(Err("the call is recursive, with growing types")),
            Some(budget) if cost::is_hopeless(typed.estimate, budget) => return Ok(Err(TOO_COSTLY)),
            Some(budget) => budget,
            None => return Ok(Err("the callee is not to be inlined, or only throws")),
        };
        let code = self.code(id).map_err(|mut error| {
            if let (Error::TransparentCycle { calls } | Error::TooLarge { calls, .. }, true) = (&mut error, mandatory) {
                calls.push(place);
            }
            error
        })?;
        Ok(match code {
            Some(code) if code.reads_static_parameters => Err("a static parameter of the callee is not known"),
            Some(code) if code.cost <= budget => {
                let key = compiler.cache.key(instance.key);
                let method = compiler.methods.get(key.method).method.head.key;
                let is_generated = typed.owner != key.method;
                let name = if is_generated {
                    compiler.universe.intern(Node::Instance { method, signature: key.signature })
                } else {
                    method
                };
                Ok(Chosen { code, owner: typed.owner, name, mandatory })
            }
            _ => Err(TOO_COSTLY),
        })
    }

    pub(super) fn splice_all(&mut self, editor: &mut Editor, mut sites: Vec<Site>, typed: &Typed) -> Result<(), Error> {
        let head = &self.compiler.methods.get(typed.owner).method.head;
        sites.sort_by_key(|site| !site.chosen.mandatory);
        let caller = self.clock.0;
        for Site { call, chosen, flags } in sites {
            let pass = if chosen.mandatory { Pass::MandatoryInline } else { Pass::Inline };
            if self.clock.0 != pass {
                self.begin(pass);
            }
            if editor.id_count() + chosen.code.body.instructions().len() > LARGEST_BODY as usize {
                let place = Place { method: head.key, statement: editor.instruction(call).origin.statement };
                return Err(Error::TooLarge { limit: LARGEST_BODY, calls: vec![place] });
            }
            let bounds_check = match flags.contains(Flags::INBOUNDS) {
                true => Some(false),
                false => (!head.flags.contains(Flags::INBOUNDS)).then_some(true),
            };
            let arguments = SmallVec::<[Operand; 8]>::from_slice(editor.operands(call));
            editor.splice(
                call,
                &Splice { body: &chosen.code.body, callee: chosen.name, arguments: &arguments, bounds_check },
            );
            self.statistics.calls_inlined += 1;
        }
        if self.clock.0 != caller {
            self.begin(caller);
        }
        Ok(())
    }
}

const TOO_COSTLY: &str = "the callee costs too much to inline";
