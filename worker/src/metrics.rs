//! The worker's metrics. They are for the whole process and name no tenant, but a tenant can read its own counts.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use inferry_compiler::{Pass, Statistics};
use inferry_proto::v1::CacheOutcome;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::load::Load;

type Label = (&'static str, &'static str);

/// From 50 microseconds to about a minute.
pub(crate) fn seconds_buckets() -> impl Iterator<Item = f64> {
    (0..21).map(|doublings| 50e-6 * f64::from(1 << doublings))
}

pub fn seconds_histogram() -> Histogram {
    Histogram::new(seconds_buckets())
}

#[derive(Default)]
pub(crate) struct Count {
    all: Counter,
    own: AtomicU64,
}

impl Count {
    fn of(all: &Counter) -> Self {
        Self { all: all.clone(), own: AtomicU64::new(0) }
    }

    pub(crate) fn inc(&self) {
        self.inc_by(1);
    }

    pub(crate) fn inc_by(&self, count: u64) {
        self.all.inc_by(count);
        self.own.fetch_add(count, Ordering::Relaxed);
    }

    /// The tenant's share.
    pub(crate) fn get(&self) -> u64 {
        self.own.load(Ordering::Relaxed)
    }
}

/// Declares the counters that have no labels, each under the name of its field.
macro_rules! counters {
    ($($name:ident: $help:literal,)*) => {
        #[derive(Default)]
        pub(crate) struct Counts { $(pub(crate) $name: Count,)* }

        impl Counts {
            fn register(&self, registry: &mut Registry) {
                $(registry.register(stringify!($name), $help, self.$name.all.clone());)*
            }

            fn for_tenant(&self) -> Self {
                Self { $($name: Count::of(&self.$name.all),)* }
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
    compilers_replaced: "Times that a compiler's memory was given up to stay under the cap",
}

/// Where a requested instance came from, and if it had to be compiled, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory,
    Database,
    NeverSeen,
    Outdated,
    /// It was evicted or purged.
    Removed,
    Damaged,
    /// The database did not answer.
    Unavailable,
}

impl Source {
    const ALL: [Self; 7] = [
        Self::Memory,
        Self::Database,
        Self::NeverSeen,
        Self::Outdated,
        Self::Removed,
        Self::Damaged,
        Self::Unavailable,
    ];

    pub(crate) fn outcome(self) -> CacheOutcome {
        match self {
            Self::Memory => CacheOutcome::Memory,
            Self::Database => CacheOutcome::Database,
            _ => CacheOutcome::Compiled,
        }
    }

    pub(crate) fn tier(self) -> &'static str {
        self.outcome().as_str_name().trim_start_matches("CACHE_OUTCOME_")
    }

    pub(crate) fn cause(self) -> &'static str {
        ["", "", "never_seen", "outdated", "removed", "damaged", "unavailable"][self as usize]
    }
}

pub(crate) struct Metrics {
    pub(crate) counts: Counts,
    pub(crate) load: Load,
    pass_seconds: Family<[Label; 1], Histogram>,
    instances: Family<[Label; 2], Counter>,
    served: [Count; Source::ALL.len()],
    /// Of all tenants, and this one's part in that.
    stored_bytes: (Gauge, AtomicI64),
}

impl Metrics {
    pub(crate) fn new(load: Load) -> Self {
        let instances = Family::<[Label; 2], Counter>::default();
        let served =
            Source::ALL.map(|it| Count::of(&instances.get_or_create(&[("cache", it.tier()), ("cause", it.cause())])));
        let (counts, stored_bytes) = Default::default();
        let pass_seconds: Family<_, _> = Family::new_with_constructor(seconds_histogram as fn() -> Histogram);
        Pass::ALL.iter().for_each(|pass| _ = pass_seconds.get_or_create(&[("pass", pass.name())]));
        Self { counts, load, pass_seconds, instances, served, stored_bytes }
    }

    pub(crate) fn for_tenant(&self) -> Self {
        Self {
            counts: self.counts.for_tenant(),
            load: self.load.clone(),
            pass_seconds: self.pass_seconds.clone(),
            instances: self.instances.clone(),
            served: self.served.each_ref().map(|count| Count::of(&count.all)),
            stored_bytes: (self.stored_bytes.0.clone(), AtomicI64::new(0)),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        self.counts.register(registry);
        registry.register("stored_bytes", "What the store holds towards the caps", self.stored_bytes.0.clone());
        registry.register(
            "instances_served",
            "Requested instances, by tier and cause of a miss",
            self.instances.clone(),
        );
        registry.register("pass_seconds", "Time in a pass for one requested instance", self.pass_seconds.clone());
        registry.register(
            "compiler_bytes",
            "Roughly what compilers and instances hold",
            self.load.compiler_bytes.clone(),
        );
        registry.register("resident_bytes", "The resident memory of the process", self.load.resident_bytes.clone());
        registry.register("threads_busy", "Threads of the pool that are at work", self.load.busy.clone());
        registry.register("queue_depth", "Work that waits for a thread", self.load.waiting.clone());
    }

    pub(crate) fn served(&self, source: Source) -> &Count {
        &self.served[source as usize]
    }

    pub(crate) fn served_from(&self, outcome: CacheOutcome) -> u64 {
        Source::ALL.iter().filter(|source| source.outcome() == outcome).map(|&source| self.served(source).get()).sum()
    }

    pub(crate) fn set_stored_bytes(&self, bytes: u64) {
        self.stored_bytes.0.inc_by(bytes as i64 - self.stored_bytes.1.swap(bytes as i64, Ordering::Relaxed));
    }

    pub(crate) fn compiled(&self, statistics: &Statistics) {
        self.counts.instances_inferred.inc_by(statistics.inferred);
        self.counts.instances_carried_over.inc_by(statistics.carried_over);
        for (pass, time) in Pass::ALL.into_iter().zip(statistics.time).filter(|(_, time)| !time.is_zero()) {
            self.pass_seconds.get_or_create(&[("pass", pass.name())]).observe(time.as_secs_f64());
        }
    }
}
