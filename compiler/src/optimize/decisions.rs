//! Why each call was or was not inlined. The decisions are made again to be told, so a compile records nothing.

use inferry_ir::{Builtin, Flags, Node, Op, Origin, Place};
use rustc_hash::FxHashMap;

use super::{Optimizer, cost, inline::Site, lower};
use crate::{
    Compiled, Compiler, Error, Finding, Job, Statistics, Verdict, World,
    cache::InstanceId,
    infer::{Case, Plan},
    lattice::Fact,
};

/// What is left to tell: a line, and for an inlined call the instance whose calls come below it.
type Line = (Finding, Option<InstanceId>);

impl Compiler {
    /// The instance's calls in order, and below each inlined one the calls of its callee, up to `limit` lines.
    pub fn inlining_decisions(&self, job: &Job, compiled: &Compiled, limit: usize) -> Result<Vec<Finding>, Error> {
        let mut statistics = Statistics::default();
        let first = compiled.earlier.first().copied().unwrap_or(compiled.instance);
        let mut optimizer = Optimizer::new(self, &mut statistics);
        optimizer.cancelled = Some(job.cancelled);
        let (mut lines, mut pending, mut next) = (Vec::new(), Vec::<Line>::new(), Some((first, 0)));
        while lines.len() < limit {
            if let Some((id, depth)) = next {
                pending.extend(optimizer.decisions(job.world, id, depth, limit)?.into_iter().rev());
            }
            let Some((finding, inlined)) = pending.pop() else { break };
            next = inlined.map(|id| (id, finding.depth + 1));
            lines.push(finding);
        }
        Ok(lines)
    }
}

impl Optimizer<'_> {
    fn decisions(&mut self, world: &World, id: InstanceId, depth: u32, limit: usize) -> Result<Vec<Line>, Error> {
        let (compiler, universe) = (self.compiler, &*self.compiler.universe);
        let instance = compiler.cache.get(id);
        let (Some(typed), Some(code)) = (&instance.typed, self.code(id)?) else { return Ok(Vec::new()) };
        let (editor, all_sites, provisional) = lower::lower(self, instance, typed)?;
        let mut decided = FxHashMap::<Origin, (Vec<&Site>, Vec<&str>, bool)>::default();
        all_sites.iter().for_each(|site| decided.entry(editor.instruction(site.call).origin).or_default().0.push(site));
        code.remarks.iter().for_each(|remark| decided.entry(remark.origin).or_default().1.push(remark.message));
        provisional.iter().for_each(|remark| decided.entry(remark.origin).or_default().2 = true);

        let method = compiler.methods.get(compiler.cache.key(instance.key).method).method.head.key;
        let body = &compiler.methods.get(typed.owner).prepared(universe).expect("a typed instance has a body").body;
        let mut lines = Vec::new();
        for ((index, instruction), finding) in (0..).zip(body.instructions()).zip(&typed.findings) {
            if lines.len() >= limit {
                break;
            }
            let is_call = matches!(instruction.op, Op::Call | Op::Invoke);
            let Some(plan) = typed.plan(index).filter(|_| is_call) else { continue };
            let arguments = &typed.operands[body.operand_range(index)][usize::from(instruction.op == Op::Invoke)..];
            let is_built_in = |it| Builtin::from_term(it).is_some() || matches!(universe[it], Node::Intrinsic(_));
            let (sites, mut remarks, was_kept) = decided.remove(&instruction.origin).unwrap_or_default();
            let is_plain = matches!(plan, Plan::AsWritten(None)) && arguments[0].constant().is_some_and(is_built_in);
            if is_plain || arguments.contains(&Fact::BOTTOM) {
                continue;
            }
            let location = world.locate(universe, Place { method, statement: instruction.origin.statement });
            let mut add = |verdict, signature, reason: String, inlined| {
                let (subject, location) = (compiler.call_name(signature), location.clone());
                lines.push((Finding { depth, verdict, subject, reason, location }, inlined));
            };
            for site in &sites {
                let callee = compiler.cache.key(compiler.cache.get(site.chosen.instance).key).signature;
                add(Verdict::Inlined, callee, self.why_inlined(site), Some(site.chosen.instance));
            }
            let is_inlined = |case: &&Case| sites.iter().any(|it| Some(it.chosen.instance) == case.callee.instance());
            let kept: Vec<_> = plan.cases().iter().filter(|case| !is_inlined(case)).collect();
            let call = compiler.lattice.signature(arguments);
            if kept.len() == remarks.len() {
                for (case, remark) in kept.iter().zip(&remarks) {
                    let figures = self.figures(case, instruction.flags);
                    add(Verdict::NotInlined, case.signature, format!("{remark}{figures}"), None);
                }
            } else {
                remarks.dedup();
                remarks.iter().for_each(|remark| add(Verdict::NotInlined, call, (*remark).to_owned(), None));
            }
            if sites.is_empty() && remarks.is_empty() {
                let (verdict, reason) = match finding.outcome.fact.constant() {
                    _ if was_kept => (Verdict::Inlined, "mandatory inlining found its callee".to_owned()),
                    Some(value) if finding.outcome.effects.is_removable() => (
                        Verdict::Removed,
                        format!("it has no effect and always gives {:.200}", universe.display(value)),
                    ),
                    _ => (Verdict::NotInlined, "no callee is left that could be chosen before it runs".to_owned()),
                };
                add(verdict, call, reason, None);
            }
        }
        Ok(lines)
    }

    fn why_inlined(&self, site: &Site) -> String {
        match cost::budget(self.compiler, self.compiler.cache.get(site.chosen.instance), site.flags) {
            _ if site.chosen.mandatory => "it is transparent".to_owned(),
            _ if site.flags.contains(Flags::INLINE) => "the call is marked inline".to_owned(),
            Some(u32::MAX) | None => "the callee is marked inline".to_owned(),
            Some(budget) => format!("it costs {} and may cost {budget}", site.chosen.code.cost),
        }
    }

    /// The cost and the budget, if it is these that keep the callee from being inlined.
    fn figures(&mut self, case: &Case, call: Flags) -> String {
        let mut figures = || {
            let id = case.callee.instance()?;
            let budget = cost::budget(self.compiler, self.compiler.cache.get(id), call)?;
            let cost = self.code(id).ok()??.cost;
            (cost > budget).then(|| format!(" (it costs {cost} and may cost {budget})"))
        };
        figures().unwrap_or_default()
    }
}
