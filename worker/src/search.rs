//! Answers `Query` and `Check`, which differ only in what they look for and how far.

use std::{fmt::Write, sync::Arc};

use inferry_compiler::{self as compiler, Condition, Hit, Reach, Search, Test};
use inferry_ir::{LONGEST_QUOTE, OutputBudget, abridge};
use inferry_proto::v1;
use opentelemetry::KeyValue;

use crate::{
    Call, Reason,
    account::Entry,
    engine::Engine,
    error::Result,
    sarif,
    session::{Failure, MOST_PATTERNS, Session, Target, counted, require_targets},
    worlds::describe,
};

const MOST_MATCHES: usize = 10_000;

/// Each test, with its name in a reply.
type Tests = (Vec<Test>, Vec<String>);

fn condition(number: i32) -> Result<(Test, String)> {
    let wire = v1::Condition::try_from(number).unwrap_or_default();
    let condition = match wire {
        v1::Condition::Unspecified => return Err(Reason::MalformedRequest.because("there is no such condition")),
        v1::Condition::DynamicDispatch => Condition::DynamicDispatch,
        v1::Condition::NoMethod => Condition::NoMethod,
        v1::Condition::Allocation => Condition::Allocation,
        v1::Condition::AbstractResult => Condition::AbstractResult,
        v1::Condition::NonPrimitive => Condition::NonPrimitive,
    };
    Ok((Test::Condition(condition), wire.as_str_name().trim_start_matches("CONDITION_").to_lowercase()))
}

impl Engine {
    pub(crate) fn query(
        self: &Arc<Self>,
        request: v1::QueryRequest,
        call: Call,
        budget: &OutputBudget,
    ) -> Result<v1::SearchResponse> {
        let (session, targets) = self.open_search(request.compile, call)?;
        let tests = [session.pattern(request.pattern)?].into_iter().unzip();
        session.search(&targets, tests, if request.reached { Reach::All } else { Reach::Instance }, true, budget)
    }

    pub(crate) fn check(
        self: &Arc<Self>,
        request: v1::CheckRequest,
        call: Call,
        budget: &OutputBudget,
    ) -> Result<v1::SearchResponse> {
        let v1::CheckRequest { compile, mut conditions, mut patterns, throwing, sarif } = request;
        if conditions.is_empty() && patterns.is_empty() {
            conditions = vec![v1::Condition::DynamicDispatch.into(), v1::Condition::NoMethod.into()];
        }
        conditions.sort_unstable();
        conditions.dedup();
        patterns.sort_unstable();
        patterns.dedup();
        if patterns.len() > MOST_PATTERNS {
            return Err(Reason::LimitExceeded.because(format!("a check may have at most {MOST_PATTERNS} patterns")));
        }
        let (session, targets) = self.open_search(compile, call)?;
        let tests = conditions.into_iter().map(condition).chain(patterns.into_iter().map(|text| session.pattern(text)));
        let tests: Tests = tests.collect::<Result<_>>()?;
        let names = tests.1.clone();
        let mut response = session.search(&targets, tests, Reach::All, throwing, budget)?;
        if sarif && response.needs.is_empty() {
            response.sarif = sarif::log(&names, &response.matches, budget)?;
        }
        Ok(response)
    }

    fn open_search(
        self: &Arc<Self>,
        compile: Option<v1::CompileRequest>,
        call: Call,
    ) -> Result<(Session, Vec<Target>)> {
        let compile = compile.unwrap_or_default();
        require_targets(&compile)?;
        self.open_request(compile, call)
    }
}

impl Session {
    fn pattern(&self, text: String) -> Result<(Test, String)> {
        let parsed = inferry_ir::parse_pattern(self.engine.universe(), &*self.world, &text);
        Ok((Test::Pattern(parsed.map_err(|error| Reason::InvalidPattern.because(error))?), abridge(text.trim())))
    }

    fn search(
        &self,
        targets: &[Target],
        (tests, names): Tests,
        reach: Reach,
        throwing: bool,
        budget: &OutputBudget,
    ) -> Result<v1::SearchResponse> {
        let (roots, _) = self.for_instances(targets, budget, |wanted| Ok(wanted.clone()))?;
        let (search, job) =
            (Search { tests: &tests, reach, throwing, most_hits: MOST_MATCHES }, self.job(budget.cancelled));
        let mut entry = Entry::start();
        let scan = self.with_answers(|| self.engine.compiler.search(&job, &roots, &search, &mut entry.statistics));
        self.account.add(&mut entry, || vec![KeyValue::new("inferry.world_age", i64::from(self.world.age()))]);
        let mut response = v1::SearchResponse { world: Some(describe(&self.world)), ..Default::default() };
        match scan {
            Ok(scan) => {
                response.matches =
                    scan.hits.into_iter().map(|hit| wire_form(hit, &names, budget)).collect::<Result<_>>()?;
                response.match_count = scan.hit_count.try_into().unwrap_or(u32::MAX);
                (response.instances, response.instructions) = (scan.instances as u32, scan.instructions);
                response.text = counted(budget, render(&response))?;
            }
            Err(Failure::Compiler(compiler::Error::Needs(needs))) => {
                response.needs = self.ask(&needs, budget)?;
            }
            Err(Failure::Compiler(error)) => {
                return Err(self.diagnose(&error, targets.first().filter(|_| targets.len() == 1)));
            }
            Err(Failure::Worker(error)) => return Err(error),
        }
        Ok(response)
    }
}

fn wire_form(
    Hit { test, message, instruction, bindings, chain }: Hit,
    names: &[String],
    budget: &OutputBudget,
) -> Result<v1::Match> {
    budget.check(chain.iter().map(|frame| frame.location.file.len().min(LONGEST_QUOTE)).sum())?;
    let frame = |it: compiler::Frame| v1::Frame {
        function: it.function,
        file: abridge(&it.location.file),
        line: it.location.line,
    };
    let chain: Vec<_> = chain.into_iter().map(frame).collect();
    let v1::Frame { file, line, .. } = chain.last().cloned().unwrap_or_default();
    let bindings = bindings.into_iter().map(|[hole, value, r#type]| v1::HoleBinding { hole, value, r#type }).collect();
    let message = if message.is_empty() { format!("`{}` matches", names[test]) } else { message };
    counted(budget, v1::Match { test: names[test].clone(), message, instruction, bindings, file, line, chain })
}

fn render(response: &v1::SearchResponse) -> String {
    let mut text = String::new();
    // A line break in a name or a path would pass for another match.
    let mut put = |line: String| _ = writeln!(text, "{}", line.replace(char::is_control, " "));
    for v1::Match { message, instruction, bindings, file, line, chain, .. } in &response.matches {
        put(format!("{file}:{line}: {message}"));
        put(format!("    {instruction}"));
        bindings.iter().for_each(|it| put(format!("    %{} is {}::{}", it.hole, it.value, it.r#type)));
        chain.iter().rev().for_each(|it| put(format!("  in {} at {}:{}", it.function, it.file, it.line)));
    }
    if response.match_count as usize > response.matches.len() {
        put(format!("... and {} more", response.match_count as usize - response.matches.len()));
    }
    text
}
