//! Shows a recorded compile in full. Nothing of this is stored: the instance is compiled again, which memory mostly saves.

use std::sync::Arc;

use inferry_compiler::{Compiled, Condition, Goal, MethodInstance, Pass, print_changes};
use inferry_ir::{Node, Op, Operand, OutputBudget, abridge, print_instruction};
use inferry_proto::v1;

use crate::{
    Call, Reason, Tenant,
    engine::Engine,
    error::Result,
    explain::wire_form,
    session::{Failure, Session, counted},
    worlds::describe,
};

const MOST_LINES: usize = 20_000;
const MOST_DECISIONS: usize = 2000;
const MOST_CALLS: usize = 1000;

impl Tenant {
    pub async fn get_compile(&self, request: v1::GetCompileRequest, call: Call) -> Result<v1::GetCompileResponse> {
        let (record, mut miss) = (self.state.ledger.pages.compile(&request.id).await?, Vec::new());
        if record.request.is_some() && record.cache() == v1::CacheOutcome::Compiled {
            // The record is worth showing even if its world has been collected.
            let request = v1::ExplainRequest { compile: record.request.clone(), ..Default::default() };
            miss = self.explain(request, call).await.map(|explained| explained.findings).unwrap_or_default();
        }
        Ok(v1::GetCompileResponse { compile: Some(record), miss })
    }

    pub async fn inspect(&self, request: v1::InspectRequest, call: Call) -> Result<v1::InspectResponse> {
        let calls = request.calls.split_terminator('.').take(MOST_CALLS + 1).map(|number| number.parse().ok());
        let calls = calls.collect::<Option<Vec<u32>>>().filter(|calls| calls.len() <= MOST_CALLS);
        let calls = calls.ok_or_else(|| Reason::MalformedRequest.because("`calls` is numbers with dots between"))?;
        let compile = self.state.ledger.pages.compile(&request.id).await?.request;
        let compile = compile.ok_or_else(|| Reason::UnknownInstance.because("this compile has no instance"))?;
        self.on_pool(move |engine, budget| engine.inspect(compile, &calls, call, budget)).await
    }
}

impl Engine {
    fn inspect(
        self: &Arc<Self>,
        request: v1::CompileRequest,
        calls: &[u32],
        call: Call,
        budget: &OutputBudget,
    ) -> Result<v1::InspectResponse> {
        let (session, targets) = self.open_request(request, call)?;
        let (mut views, _) =
            session.for_instances(&targets, budget, |wanted| session.inspect(wanted.clone(), calls, budget))?;
        views.pop().ok_or_else(|| Reason::NeedsClient.because("this code has parts that only its client can supply"))
    }
}

impl Session {
    fn inspect(
        &self,
        mut wanted: MethodInstance,
        calls: &[u32],
        budget: &OutputBudget,
    ) -> std::result::Result<v1::InspectResponse, Failure> {
        let (compiler, universe, job) = (&self.engine.compiler, self.engine.universe(), self.job(budget.cancelled));
        let (mut compiled, mut trail) = (self.run_compiler(&job, &wanted, Goal::Code)?, Vec::new());
        for &number in calls {
            trail.push(compiler.call_name(wanted.signature));
            let callee = self.invoked(&compiled, number.wrapping_sub(1));
            wanted =
                callee.ok_or_else(|| Reason::UnknownInstance.because(format!("line {number} invokes no instance")))?;
            compiled = self.run_compiler(&job, &wanted, Goal::Code)?;
        }
        trail.push(compiler.call_name(wanted.signature));

        let body = compiled.body.as_ref().expect("code was asked for");
        let dynamic = compiler.condition_holds(&job, &compiled, Condition::DynamicDispatch, MOST_LINES);
        let is_concrete = |ty| !inferry_compiler::is_abstract(universe, ty);
        let statements = (0..body.block_count()).flat_map(|block| body.block(block).map(move |index| (block, index)));
        let lines = statements.take(MOST_LINES).map(|(block, index)| {
            let instruction = *body.instruction(index);
            let frames = compiler.frames(&self.world, &wanted, body, instruction.origin);
            let frames = frames
                .iter()
                .map(|it| format!("{} at {}:{}", it.function, abridge(&it.location.file), it.location.line));
            counted(
                budget,
                v1::CodeLine {
                    number: index + 1,
                    label: if block > 0 && index == body.block(block).start {
                        format!("b{block}")
                    } else {
                        String::new()
                    },
                    text: print_instruction(universe, index, instruction, body.operands(index)),
                    origin: frames.collect::<Vec<_>>().join("\n"),
                    unstable: instruction.op.has_value()
                        && instruction.op != Op::Opaque
                        && !is_concrete(instruction.ty),
                    dynamic: dynamic.get(index as usize) == Some(&true),
                    invokes: self.invoked(&compiled, index).is_some(),
                },
            )
        });
        let passes = compiler.changes(&compiled, job.cancelled)?.into_iter().map(|(pass, mut changes)| {
            changes.truncate(MOST_LINES);
            let text = self.print_changes("", &[(pass, changes)], budget)?;
            let text = text.split_once('\n').map_or("", |(_, edits)| edits).to_owned();
            Ok(v1::PassChanges { pass: pass.name().to_owned(), text })
        });
        let inlining = compiler.inlining_decisions(&job, &compiled, MOST_DECISIONS)?;
        Ok(v1::InspectResponse {
            world: Some(describe(&self.world)),
            return_type: universe.display(compiled.return_type).to_string(),
            concrete: is_concrete(compiled.return_type),
            file: abridge(&wanted.method.location.file),
            line: wanted.method.location.line,
            lines: lines.collect::<Result<_>>()?,
            passes: passes.collect::<Result<_>>()?,
            inlining: inlining.into_iter().map(|it| counted(budget, wire_form(it))).collect::<Result<_>>()?,
            trail,
        })
    }

    fn invoked(&self, compiled: &Compiled, index: u32) -> Option<MethodInstance> {
        let body = compiled.body.as_ref()?;
        body.instructions().get(index as usize).filter(|instruction| instruction.op == Op::Invoke)?;
        let Operand::Constant(instance) = body.operands(index)[0] else { return None };
        let Node::Instance { method, signature } = self.engine.universe()[instance] else { return None };
        self.engine.compiler.method_instance(&self.world, method, signature).ok()
    }

    /// What each pass does to an instance.
    pub(crate) fn changes(
        &self,
        wanted: &MethodInstance,
        budget: &OutputBudget,
    ) -> std::result::Result<String, Failure> {
        let (compiler, compiled) =
            (&self.engine.compiler, self.run_compiler(&self.job(budget.cancelled), wanted, Goal::Code)?);
        Ok(self.print_changes(
            &compiler.call_name(wanted.signature),
            &compiler.changes(&compiled, budget.cancelled)?,
            budget,
        )?)
    }

    fn print_changes(
        &self,
        name: &str,
        changes: &[(Pass, Vec<inferry_compiler::Change>)],
        budget: &OutputBudget,
    ) -> Result<String> {
        Ok(print_changes(name, changes, "b", budget, |it| {
            print_instruction(self.engine.universe(), it.id, it.instruction, &it.operands)
        })?)
    }
}
