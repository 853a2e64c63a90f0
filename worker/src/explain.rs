//! Answers `Explain`. Everything is worked out on request, so a compile keeps no record for it.

use std::{fmt::Write, sync::Arc};

use inferry_compiler::{self as compiler, Finding, Goal, MethodInstance, Verdict, World};
use inferry_ir::{Location, Node, OutputBudget, abridge};
use inferry_proto::v1::{self, Topic};

use crate::{
    Call, Reason,
    code::instance_of,
    engine::Engine,
    error::Result,
    pool::{check_caller, wait},
    session::{Failure, Session, Target, counted, require_targets},
    worlds::{Storing, describe},
};

const MOST_FINDINGS: usize = 10_000;

/// How many stored instances an invalidation looks at, most recently used first.
const MOST_STORED: u32 = 10_000;

/// Text is indented no further than this, or a long chain would take quadratic space.
const DEEPEST_INDENT: u32 = 30;

type Explained = (Vec<v1::Finding>, Vec<v1::Need>);

impl Engine {
    pub(crate) fn explain(
        self: &Arc<Self>,
        request: v1::ExplainRequest,
        call: Call,
        budget: &OutputBudget,
    ) -> Result<v1::ExplainResponse> {
        let malformed = |message: &str| Reason::MalformedRequest.because(message);
        let topic = Topic::try_from(request.topic).map_err(|_| malformed("there is no such topic"))?;
        let (compile, is_invalidation) = (request.compile.unwrap_or_default(), topic == Topic::Invalidation);
        if is_invalidation == (request.changed_world.is_empty() && request.modules.is_empty()) {
            return Err(malformed("an invalidation needs a changed world or modules, and no other topic takes them"));
        }
        let names_targets = compile.signature.is_some() || compile.method.is_some() || !compile.files.is_empty();
        if names_targets || !is_invalidation {
            require_targets(&compile)?;
        }
        let (session, targets) = self.open_request(compile, call)?;
        let job = session.job(budget.cancelled);
        let (mut findings, needs) = match topic {
            Topic::Unspecified | Topic::Miss => session.trees(&targets, budget, |it| session.explain_miss(&job, it))?,
            Topic::Inlining => session.trees(&targets, budget, |it| session.explain_inlining(&job, it))?,
            Topic::Invalidation => {
                let is_same = request.changed_world.is_empty();
                let base = if is_same { session.world.clone() } else { self.world(&request.changed_world)? };
                let chain =
                    self.extend_by_sources(&base, request.modules, Storing::Never, &session.account.call.supplier)?;
                let targets = if names_targets { targets } else { session.stored_targets(&job)? };
                session.explain_invalidation(
                    &job,
                    &targets,
                    chain.last().map_or(&base, |linked| &linked.world),
                    budget,
                )?
            }
        };
        let truncated = findings.len() > MOST_FINDINGS;
        findings.truncate(MOST_FINDINGS);
        let text = counted(budget, render(&findings, truncated))?;
        Ok(v1::ExplainResponse { world: Some(describe(&session.world)), findings, needs, text, truncated })
    }
}

impl Session {
    /// The findings for each instance, until there are more than a reply takes.
    fn trees(
        &self,
        targets: &[Target],
        budget: &OutputBudget,
        explain: impl Fn(&MethodInstance) -> std::result::Result<Vec<v1::Finding>, Failure>,
    ) -> Result<Explained> {
        let mut findings = Vec::new();
        let (_, needs) = self.for_instances(targets, budget, |wanted| {
            if findings.len() <= MOST_FINDINGS {
                for finding in explain(wanted)? {
                    findings.push(counted(budget, finding)?);
                }
            }
            Ok(())
        })?;
        Ok((if needs.is_empty() { findings } else { Vec::new() }, needs))
    }

    fn explain_inlining(
        &self,
        job: &compiler::Job,
        wanted: &MethodInstance,
    ) -> std::result::Result<Vec<v1::Finding>, Failure> {
        let compiled = self.run_compiler(job, wanted, Goal::Code)?;
        let decisions = self.engine.compiler.inlining_decisions(job, &compiled, MOST_FINDINGS)?;
        let calls = decisions.into_iter().map(|finding| wire_form(Finding { depth: finding.depth + 1, ..finding }));
        Ok([self.heading(wanted, v1::Verdict::Caller, String::new())].into_iter().chain(calls).collect())
    }

    fn explain_invalidation(
        &self,
        job: &compiler::Job,
        targets: &[Target],
        changed: &World,
        budget: &OutputBudget,
    ) -> Result<Explained> {
        let (compiled, needs) =
            self.for_instances(targets, budget, |wanted| match self.run_compiler(job, wanted, Goal::Types) {
                Err(Failure::Compiler(compiler::Error::NoBody { .. })) => Ok(None),
                compiled => compiled.map(Some),
            })?;
        let compiled: Vec<_> = compiled.into_iter().flatten().collect();
        let findings =
            self.engine.compiler.invalidations([&self.world, changed], &compiled, MOST_FINDINGS + 1, budget)?;
        Ok((findings.into_iter().map(|it| counted(budget, wire_form(it))).collect::<Result<_>>()?, needs))
    }

    /// What has been compiled in this context on the way to this world, as far as the world still has the methods, and
    /// what has been compiled on other branches and holds here.
    fn stored_targets(&self, job: &compiler::Job) -> Result<Vec<Target>> {
        let (engine, universe, store) = (&self.engine, self.engine.universe(), &self.engine.ledger.store);
        let own = wait(store.code_on_the_way_to(self.world.id(), self.context_digest, MOST_STORED))?;
        let others = wait(store.last_used_code(self.context_digest, MOST_STORED / 10))?;
        let stored = own.iter().map(|code| (code, false)).chain(others.iter().map(|code| (code, true)));
        let mut instances: Vec<_> = stored
            .take_while(|_| check_caller().is_ok())
            .filter_map(|(code, is_other)| Some((instance_of(universe, &self.world, code)?, is_other)))
            .collect();
        instances.sort_by_cached_key(|&(instance, is_other)| (universe.digest(instance), is_other));
        instances.dedup_by_key(|it| it.0);
        let target = |(instance, is_other): (_, bool)| {
            let Node::Instance { method, signature } = universe[instance] else { return None };
            let wanted = engine.compiler.method_instance(&self.world, method, signature).ok()?;
            let holds = || matches!(self.load(job, &wanted, self.key(&wanted), true), Ok(Ok(_)));
            (!is_other || holds()).then_some(Target { signature, method: Some(method), location: None })
        };
        let targets = instances.into_iter().take_while(|_| check_caller().is_ok()).filter_map(target).collect();
        check_caller().map(|()| targets)
    }

    /// The root of an instance's tree.
    pub(crate) fn heading(&self, wanted: &MethodInstance, verdict: v1::Verdict, reason: String) -> v1::Finding {
        let subject = self.engine.compiler.call_name(wanted.signature);
        let Location { ref file, line, .. } = wanted.method.location;
        v1::Finding { depth: 0, verdict: verdict.into(), subject, reason, file: abridge(file), line }
    }
}

pub(crate) fn wire_form(Finding { depth, verdict, subject, reason, location }: Finding) -> v1::Finding {
    let verdict = match verdict {
        Verdict::Affected => v1::Verdict::Affected,
        Verdict::Changed => v1::Verdict::Changed,
        Verdict::Inlined => v1::Verdict::Inlined,
        Verdict::NotInlined => v1::Verdict::NotInlined,
        Verdict::Removed => v1::Verdict::Removed,
    };
    v1::Finding { depth, verdict: verdict.into(), subject, reason, file: abridge(&location.file), line: location.line }
}

fn render(findings: &[v1::Finding], truncated: bool) -> String {
    let mut text = String::new();
    for finding @ v1::Finding { depth, subject, reason, file, line, .. } in findings {
        let link = match finding.verdict() {
            _ if reason.is_empty() => "",
            v1::Verdict::Inlined => " is inlined: ",
            v1::Verdict::NotInlined => " is not inlined: ",
            v1::Verdict::Removed => " is removed: ",
            _ => " ",
        };
        let indent = 2 * (*depth).min(DEEPEST_INDENT) as usize;
        let level = if *depth > DEEPEST_INDENT { format!("({depth}) ") } else { String::new() };
        let place = if file.is_empty() { String::new() } else { format!("  # {file}:{line}") };
        // A line break in a name or a path would pass for another finding.
        let words = format!("{subject}{link}{reason}{place}").replace(char::is_control, " ");
        _ = writeln!(text, "{:indent$}{level}{words}", "");
    }
    if truncated {
        _ = writeln!(text, "... and more, past the first {MOST_FINDINGS}");
    }
    text
}
