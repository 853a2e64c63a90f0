//! Writes the spans of work that has ended.
//!
//! Passes interleave, since a callee is optimised before its caller is finished. So each pass gets one span as long as
//! its total, and they are laid end to end. The spans of single instances under a pass end when they really did.

use std::time::{Instant, SystemTime};

use inferry_compiler::{Compiler, Cost, Pass, Statistics};
use opentelemetry::{
    Context, KeyValue,
    global::{self, BoxedTracer},
    trace::{Span, SpanBuilder, TraceContextExt},
};

pub fn tracer() -> BoxedTracer {
    global::tracer("inferry")
}

/// Runs work on the store in a span of its own, if the request is being traced.
pub(crate) fn in_store<T>(name: &'static str, request: &Context, work: impl FnOnce() -> T) -> T {
    let _span =
        request.span().is_recording().then(|| SpanBuilder::from_name(name).start_with_context(&tracer(), request));
    work()
}

pub(crate) struct Work<'a> {
    pub(crate) started: Instant,
    /// What was compiled. Each pass's span has them too.
    pub(crate) attributes: Vec<KeyValue>,
    pub(crate) statistics: &'a Statistics,
    pub(crate) costs: &'a [Cost],
}

fn counters(statistics: &Statistics, pass: Pass) -> Vec<(&'static str, u64)> {
    let ((before, after), edits) = (statistics.sizes[pass as usize], statistics.edits[pass as usize]);
    let mut counters = vec![("inferry.instructions_before", before), ("inferry.instructions_after", after)];
    match pass {
        Pass::Infer => counters.extend([
            ("inferry.inferred", statistics.inferred),
            ("inferry.reused", statistics.reused),
            ("inferry.carried_over", statistics.carried_over),
            ("inferry.iterations", statistics.iterations),
        ]),
        Pass::Inline => counters.extend([
            ("inferry.calls_inlined", statistics.calls_inlined),
            ("inferry.primitives_kept", statistics.primitives_kept),
        ]),
        Pass::Rewrite => counters.push(("inferry.rules_applied", statistics.rules_applied)),
        Pass::MandatoryInline | Pass::Simplify | Pass::Verify => {}
    }
    if !matches!(pass, Pass::Infer | Pass::Verify) {
        counters.extend([
            ("inferry.inserted", edits.inserted),
            ("inferry.rewritten", edits.rewritten),
            ("inferry.erased", edits.erased),
        ]);
    }
    counters
}

impl Work<'_> {
    pub(crate) fn report(&self, name: &'static str, request: &Context, compiler: &Compiler) {
        let (tracer, now) = (tracer(), (SystemTime::now(), Instant::now()));
        let on_clock = |instant: Instant| now.0 - now.1.duration_since(instant);
        let mut start = on_clock(self.started);
        let span = SpanBuilder::from_name(name).with_start_time(start).with_attributes(self.attributes.clone());
        let instance = request.with_span(span.start_with_context(&tracer, request));
        let has_compiled = self.statistics.time.iter().any(|time| !time.is_zero());
        for pass in Pass::ALL.into_iter().filter(|_| has_compiled) {
            let counters = counters(self.statistics, pass).into_iter().map(|(name, it)| KeyValue::new(name, it as i64));
            let span = SpanBuilder::from_name(pass.name()).with_start_time(start);
            let span = span.with_attributes(self.attributes.iter().cloned().chain(counters));
            let parent = instance.with_span(span.start_with_context(&tracer, &instance));
            for cost in self.costs.iter().filter(|cost| cost.pass == pass) {
                let attributes = [
                    KeyValue::new("inferry.signature", compiler.call_name(cost.signature)),
                    KeyValue::new("inferry.instructions_before", i64::from(cost.sizes.0)),
                    KeyValue::new("inferry.instructions_after", i64::from(cost.sizes.1)),
                ];
                let span = SpanBuilder::from_name(format!("{} instance", pass.name())).with_attributes(attributes);
                let span = span.with_start_time(on_clock(cost.ended) - cost.time);
                span.start_with_context(&tracer, &parent).end_with_timestamp(on_clock(cost.ended));
            }
            start += self.statistics.time[pass as usize];
            parent.span().end_with_timestamp(start);
        }
        instance.span().end_with_timestamp(now.0);
    }
}
