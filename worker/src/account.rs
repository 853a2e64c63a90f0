//! Accounts for a request's work in metrics, spans and the journal.
//!
//! However much it compiles, a request makes a bounded number of spans: its first instances get their own, and the rest
//! share one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use inferry_compiler::{Pass, Statistics, World};
use inferry_ir::{Node, abridge};
use inferry_proto::v1;
use opentelemetry::{Context, KeyValue, trace::TraceContextExt};
use parking_lot::Mutex;

use crate::{Supplier, engine::Engine, metrics::Source, spans};

/// How many requested instances get a span of their own, unless all are asked for.
const OWN_SPANS: usize = 32;
/// How many of the slowest costs get a span, under each of those.
const SLOWEST_SPANS: usize = 5;
/// How many spans a request may make when it asks for all. It is within the exporter's queue.
const DETAILED_SPANS: usize = 20_000;
/// How many of a compile's slowest costs count towards their methods, and how many its record lists.
const CHARGED_COSTS: usize = 512;
const RECORDED_COSTS: usize = 20;

/// What a request carries besides its message.
#[derive(Clone, Default)]
pub struct Call {
    /// The spans of the work become children of the one in here.
    pub trace: Context,
    /// Whether each pass on each instance, callees included, gets a span.
    pub detailed: bool,
    pub progress: Option<Arc<Progress>>,
    pub supplier: Supplier,
}

/// In entries of the request.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

pub(crate) struct Account {
    engine: Arc<Engine>,
    pub(crate) call: Call,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    instances: usize,
    spans: usize,
    total: Statistics,
    /// Of the instances that have no span of their own.
    rest: Statistics,
}

/// One requested instance, or one file of SIL, or one search.
pub(crate) struct Entry {
    pub(crate) started: Instant,
    /// None if it is not counted as served.
    pub(crate) source: Option<Source>,
    pub(crate) statistics: Statistics,
    pub(crate) error: String,
}

impl Entry {
    pub(crate) fn start() -> Self {
        Self { started: Instant::now(), source: None, statistics: Statistics::default(), error: String::new() }
    }
}

fn pass_figures(statistics: &Statistics) -> Vec<v1::PassFigures> {
    let figures = |pass: Pass| {
        let (instructions_before, instructions_after) = statistics.sizes[pass as usize];
        let seconds = statistics.time[pass as usize].as_secs_f64();
        v1::PassFigures { pass: pass.name().to_owned(), seconds, instructions_before, instructions_after }
    };
    Pass::ALL.map(figures).into()
}

impl Account {
    pub(crate) fn new(engine: Arc<Engine>, call: Call) -> Self {
        Self { engine, call, started: Instant::now(), state: Mutex::default() }
    }

    pub(crate) fn passes(&self) -> Vec<v1::PassFigures> {
        pass_figures(&self.state.lock().total)
    }

    pub(crate) fn advance(&self, done: usize, total: usize) {
        if let Some(progress) = &self.call.progress {
            progress.done.store(done as u64, Ordering::Relaxed);
            progress.total.store(total as u64, Ordering::Relaxed);
        }
    }

    /// Whether the next instance gets one.
    fn has_own_span(&self, state: &State) -> bool {
        state.instances < OWN_SPANS || self.call.detailed && state.spans < DETAILED_SPANS
    }

    /// Runs work on the store for the next instance, in a span if that instance will have one.
    pub(crate) fn in_store<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let has_span = self.has_own_span(&self.state.lock());
        if has_span { spans::in_store(name, &self.call.trace, work) } else { work() }
    }

    /// Counts the entry and gives it its spans. `attributes` say what it is.
    pub(crate) fn add(&self, entry: &mut Entry, attributes: impl FnOnce() -> Vec<KeyValue>) {
        let (ledger, statistics) = (&self.engine.ledger, &mut entry.statistics);
        entry.source.inspect(|&source| ledger.count_served(source, 1));
        if statistics.time.iter().any(|time| !time.is_zero()) {
            ledger.metrics.compiled(statistics);
            ledger.pages.update(|period| {
                period.pass_seconds.iter_mut().zip(statistics.time).for_each(|(sum, time)| *sum += time.as_secs_f64());
            });
        }
        let mut state = self.state.lock();
        state.total.add_totals(statistics);
        if !self.call.trace.span().is_recording() {
            return;
        }
        let (has_own_span, room) = (self.has_own_span(&state), DETAILED_SPANS.saturating_sub(state.spans));
        state.instances += 1;
        if !has_own_span {
            state.rest.add_totals(statistics);
            state.rest.costs.extend(statistics.slowest(SLOWEST_SPANS));
            state.rest.costs = state.rest.slowest(SLOWEST_SPANS);
            return;
        }
        let costs = statistics.slowest(if self.call.detailed { room } else { SLOWEST_SPANS });
        // Its own, the store's, and those below.
        state.spans += 2 + Pass::ALL.len() + costs.len();
        drop(state);
        let mut attributes = attributes();
        attributes.extend(entry.source.map(|source| KeyValue::new("inferry.cache", source.tier())));
        let cause = entry.source.map(Source::cause).filter(|cause| !cause.is_empty());
        attributes.extend(cause.map(|cause| KeyValue::new("inferry.cause", cause)));
        let work = spans::Work { started: entry.started, attributes, statistics, costs: &costs };
        work.report("instance", &self.call.trace, &self.engine.compiler);
    }

    /// Puts the entry in the journal. `describe` fills in what it was, off the request's path.
    pub(crate) fn record(
        &self,
        entry: Entry,
        world: Arc<World>,
        describe: impl FnOnce(&Engine, &mut v1::CompileRecord) + Send + 'static,
    ) {
        let (Entry { started, source, mut statistics, error }, engine) = (entry, self.engine.clone());
        let (seconds, trace) = (started.elapsed().as_secs_f64(), self.call.trace.span().span_context().clone());
        self.engine.ledger.pages.record(move || {
            statistics.costs = statistics.slowest(CHARGED_COSTS);
            let (universe, compiler) = (engine.universe(), &engine.compiler);
            let cost = |it: &inferry_compiler::Cost| v1::InstanceCost {
                signature: compiler.call_name(it.signature),
                pass: it.pass.name().to_owned(),
                ended_seconds: it.ended.duration_since(started).as_secs_f64(),
                seconds: it.time.as_secs_f64(),
            };
            let mut record = v1::CompileRecord {
                cache: source.map_or(v1::CacheOutcome::Unspecified, Source::outcome).into(),
                cause: source.map_or("", Source::cause).to_owned(),
                trace_id: if trace.is_valid() { trace.trace_id().to_string() } else { String::new() },
                inferred: statistics.inferred as u32,
                reused: statistics.reused as u32,
                passes: pass_figures(&statistics),
                slowest: statistics.slowest(RECORDED_COSTS).iter().map(cost).collect(),
                seconds,
                error: abridge(&error),
                ..Default::default()
            };
            describe(&engine, &mut record);
            let mut by_method = rustc_hash::FxHashMap::default();
            statistics.costs.iter().for_each(|it| *by_method.entry(it.method).or_insert(0.0) += it.time.as_secs_f64());
            let mut by_method = Vec::from_iter(by_method);
            by_method.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
            let methods = by_method.into_iter().take(RECORDED_COSTS).filter_map(|(key, seconds)| {
                let (Node::Method { signature, .. }, location) = (&universe[key], &world.method(key)?.location) else {
                    return None;
                };
                let (file, line) = (abridge(&location.file), location.line);
                Some(v1::MethodCost { method: compiler.call_name(*signature), file, line, seconds })
            });
            (record, methods.collect())
        });
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let State { instances, rest: statistics, .. } = self.state.get_mut();
        if *instances > OWN_SPANS && (!self.call.detailed || !statistics.costs.is_empty()) {
            let attributes = vec![KeyValue::new("inferry.requested", *instances as i64)];
            let work = spans::Work { started: self.started, attributes, statistics, costs: &statistics.costs };
            work.report("other instances", &self.call.trace, &self.engine.compiler);
        }
    }
}
