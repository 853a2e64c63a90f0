//! Which of the calls that inference settled are inlined. Transparent calls always are, by the mandatory pass, and
//! others by policy. Both go through `Editor::splice`.

use inferry_ir::{Flags, Node, Operand, Splice, Term};
use smallvec::SmallVec;

use super::{Code, Optimizer, cost, targets};
use crate::{
    Compiler, Error, Place, Watched,
    cache::{Instance, InstanceId},
    dispatch::is_settled,
    infer::{Callee, Case, Typed},
    mandatory::{self, Reason},
    prepare::MethodId,
};

/// Code in which transparent calls were nested this deep takes its call's origin. Keeping every link of a long chain
/// in each of its functions would take quadratic memory.
const DEEPEST_RECORDED: u32 = 32;

const TOO_COSTLY: Reason = "the callee costs too much to inline";
const RECURSIVE: Reason = "the call is recursive";

/// A call in an editor that is to be replaced by its callee's code.
pub(super) struct Site<'a> {
    /// Its operands are the callee's arguments, with a vararg tail packed.
    pub call: u32,
    pub chosen: Chosen<'a>,
    pub flags: Flags,
}

#[derive(Clone, Copy)]
pub(super) struct Chosen<'a> {
    pub instance: InstanceId,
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

/// Whether inference may count on the call being inlined. It then sets `must_inline`, and cost no longer decides.
pub(crate) fn can_commit_to_inlining(compiler: &Compiler, case: &Case, callee: &Instance, call: Flags) -> bool {
    let is_foreign = |typed: &Typed| compiler.methods.get(typed.owner).method.head.flags.contains(Flags::FOREIGN);
    callee.typed.as_ref().is_some_and(|typed| !is_foreign(typed) && is_settled(&typed.static_parameters))
        && !targets::calls_closure(compiler, case)
        && (is_transparent(compiler, case, call) || cost::seems_inlinable(compiler, callee, call))
}

impl<'a> Optimizer<'a> {
    /// The code to put in place of a call at `place`, or why the call stays.
    pub(super) fn choose(
        &mut self,
        case: &Case,
        call: Flags,
        place: Place,
    ) -> Result<Result<Chosen<'a>, Reason>, Error> {
        let compiler = self.compiler;
        if targets::calls_closure(compiler, case) {
            self.targets.add(compiler, std::slice::from_ref(case));
            return Ok(Err("the callee is a closure"));
        }
        let mandatory = is_transparent(compiler, case, call);
        let Some(id) = case.callee.instance().filter(|_| mandatory || matches!(case.callee, Callee::Inferred(_)))
        else {
            return Ok(Err(RECURSIVE));
        };
        let (instance, typed) = match self.check_callable(id) {
            Ok(typed) => (compiler.cache.get(id), typed),
            Err(reason) => return Ok(Err(reason)),
        };
        if mandatory {
            mandatory::enter(self, id, || vec![place])?;
            return Ok(self.chosen(id, instance.code.get().map(Box::as_ref), true));
        }
        if case.must_inline {
            let code = self.code(id)?;
            return Ok(self.chosen(id, code, false));
        }
        let budget = match cost::budget(compiler, instance, call) {
            _ if case.widened => return Ok(Err("the call is recursive, with growing types")),
            Some(budget) if cost::is_hopeless(typed.estimate, budget) => return Ok(Err(TOO_COSTLY)),
            Some(budget) => budget,
            None => return Ok(Err("the callee is not to be inlined, or only throws")),
        };
        Ok(match self.code(id) {
            // Inference foresees most such cycles, but not those through closures. With this call kept there is none.
            Err(Error::TransparentCycle { .. }) => Err(RECURSIVE),
            Ok(Some(code)) if code.cost > budget && !code.reads_static_parameters => Err(TOO_COSTLY),
            code => self.chosen(id, code?, false),
        })
    }

    /// Refuses an instance that can never be inlined.
    pub(super) fn check_callable(&self, id: InstanceId) -> Result<&'a Typed, Reason> {
        let typed = self.compiler.cache.get(id).typed.as_ref().ok_or(mandatory::NO_BODY)?;
        let is_foreign = self.compiler.methods.get(typed.owner).method.head.flags.contains(Flags::FOREIGN);
        if is_foreign { Err(mandatory::FOREIGN) } else { Ok(typed) }
    }

    pub(super) fn chosen(&self, id: InstanceId, code: Option<&'a Code>, mandatory: bool) -> Result<Chosen<'a>, Reason> {
        let (compiler, instance) = (self.compiler, self.compiler.cache.get(id));
        let (code, typed) = code.zip(instance.typed.as_ref()).ok_or(mandatory::NO_BODY)?;
        if code.reads_static_parameters {
            return Err("a static parameter of the callee is not known");
        }
        let key = compiler.cache.key(instance.key);
        let method = compiler.methods.get(key.method).method.head.key;
        let is_generated = typed.owner != key.method;
        let name = if is_generated {
            compiler.universe.intern(Node::Instance { method, signature: key.signature })
        } else {
            method
        };
        Ok(Chosen { instance: id, code, owner: typed.owner, name, mandatory })
    }

    pub(super) fn inline_by_policy(
        &mut self,
        editor: &mut Watched,
        sites: &[Site],
        typed: &Typed,
    ) -> Result<(), Error> {
        let limit = self.compiler.limits.instructions;
        for site in sites.iter().filter(|site| !site.chosen.mandatory) {
            if editor.id_count() + site.chosen.code.body.instructions().len() > limit as usize {
                let method = self.compiler.methods.get(typed.owner).method.head.key;
                let place = Place { method, statement: editor.instruction(site.call).origin.statement };
                return Err(Error::TooLarge { limit, calls: vec![place] });
            }
            let arguments = SmallVec::<Operand, 8>::from(editor.operands(site.call));
            self.splice(editor, site, &arguments, typed);
        }
        Ok(())
    }

    /// Returns the id of the copy of the callee's first instruction.
    pub(super) fn splice(&mut self, editor: &mut Watched, site: &Site, arguments: &[Operand], caller: &Typed) -> u32 {
        let &Site { call, chosen: Chosen { code, name, .. }, flags } = site;
        let passes_on = self.compiler.methods.get(caller.owner).method.head.flags.contains(Flags::INBOUNDS);
        let bounds_check = if flags.contains(Flags::INBOUNDS) { Some(false) } else { (!passes_on).then_some(true) };
        let (callee, result) = ((code.shape.height < DEEPEST_RECORDED).then_some(name), editor.instruction(call).ty);
        self.statistics.calls_inlined += 1;
        editor.splice(call, &Splice { body: &code.body, callee, arguments, result, bounds_check })
    }
}
