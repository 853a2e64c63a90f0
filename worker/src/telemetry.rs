//! The worker's metrics, and the spans of an instance and its passes.

use std::time::SystemTime;

use inferry_compiler::{Pass, Statistics};
use inferry_proto::v1::CacheOutcome;
use opentelemetry::{
    Context, KeyValue,
    global::{self, BoxedTracer},
    trace::{Span, SpanBuilder, TraceContextExt},
};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

/// Buckets from 50 microseconds to about a minute.
pub fn seconds_histogram() -> Histogram {
    Histogram::new(exponential_buckets(50e-6, 2.0, 21))
}

pub fn tracer() -> BoxedTracer {
    global::tracer("inferry")
}

/// Declares the counters that have no labels, each under the name of its field.
macro_rules! counters {
    ($($name:ident: $help:literal,)*) => {
        #[derive(Default)]
        pub(crate) struct Counts { $(pub(crate) $name: Counter,)* }

        impl Counts {
            fn register(&self, registry: &mut Registry) {
                $(registry.register(stringify!($name), $help, self.$name.clone());)*
            }
        }
    };
}

counters! {
    instances_inferred: "Method instances really inferred, cache hits not counted",
    instances_carried_over: "Instances not inferred again, because their changed callees gave the same",
    instances_evicted: "Stored instances removed to stay under the cap",
    instances_audited: "Hits that were compiled again from nothing",
    audit_differences: "Audited hits that came out otherwise",
    worlds_collected: "Unnamed worlds removed to stay under the cap",
    damaged_rows: "Stored instances, memos, modules and worlds that did not match their digests",
    cache_errors: "Failed reads and writes of stored code, and findings dropped",
    modules_linked: "Modules linked into a world in memory",
    compilers_replaced: "Times that the compiler's memory passed its cap",
}

pub(crate) struct Metrics {
    pub(crate) counts: Counts,
    pass_seconds: Labelled<Histogram>,
    instances: Labelled<Counter>,
    pub(crate) compiler_bytes: Gauge,
    pub(crate) stored_bytes: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            counts: Counts::default(),
            pass_seconds: Family::new_with_constructor(seconds_histogram),
            instances: Family::default(),
            compiler_bytes: Gauge::default(),
            stored_bytes: Gauge::default(),
        }
    }
}

fn label(outcome: CacheOutcome) -> &'static str {
    outcome.as_str_name().trim_start_matches("CACHE_OUTCOME_")
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        self.counts.register(registry);
        registry.register("stored_bytes", "What the store holds towards its cap", self.stored_bytes.clone());
        registry.register("instances_served", "Requested instances, by where they came from", self.instances.clone());
        registry.register("pass_seconds", "Time in a pass for one requested instance", self.pass_seconds.clone());
        registry.register("compiler_bytes", "Roughly what the compiler's memory holds", self.compiler_bytes.clone());
    }

    pub(crate) fn served(&self, outcome: CacheOutcome) -> Counter {
        self.instances.get_or_create(&[("cache", label(outcome))]).clone()
    }

    pub(crate) fn compiled(&self, statistics: &Statistics) {
        self.counts.instances_inferred.inc_by(statistics.inferred);
        self.counts.instances_carried_over.inc_by(statistics.carried_over);
        for (pass, time) in Pass::ALL.into_iter().zip(statistics.time) {
            self.pass_seconds.get_or_create(&[("pass", pass.name())]).observe(time.as_secs_f64());
        }
    }
}

/// The span of one requested instance. It does nothing unless the request is being traced.
pub(crate) struct InstanceSpan(Option<Context>);

impl InstanceSpan {
    pub(crate) const NONE: Self = Self(None);

    pub(crate) fn start(request: &Context, attributes: impl FnOnce() -> Vec<KeyValue>) -> Self {
        Self(request.span().is_recording().then(|| {
            let span = SpanBuilder::from_name("instance").with_attributes(attributes());
            request.with_span(span.start_with_context(&tracer(), request))
        }))
    }

    pub(crate) fn served(&self, outcome: CacheOutcome) {
        if let Some(context) = &self.0 {
            context.span().set_attribute(KeyValue::new("inferry.cache", label(outcome)));
        }
    }

    /// Passes interleave, so each gets one span as long as its total, and they are laid end to end.
    pub(crate) fn compiled(&self, mut start: SystemTime, statistics: &Statistics) {
        let Some(context) = &self.0 else { return };
        let counters = [
            ("inferry.inferred", statistics.inferred),
            ("inferry.reused", statistics.reused),
            ("inferry.carried_over", statistics.carried_over),
            ("inferry.calls_inlined", statistics.calls_inlined),
        ];
        context.span().set_attributes(counters.map(|(name, count)| KeyValue::new(name, count as i64)));
        let tracer = tracer();
        for (pass, time) in Pass::ALL.into_iter().zip(statistics.time) {
            let mut span =
                SpanBuilder::from_name(pass.name()).with_start_time(start).start_with_context(&tracer, context);
            start += time;
            span.end_with_timestamp(start);
        }
    }
}
