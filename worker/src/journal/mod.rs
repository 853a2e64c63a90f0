//! The dashboard's history. Each process sums up its own work and saves that behind its replies, so whoever reads the
//! database sees the whole fleet. What cannot be saved is dropped.

mod reading;

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use inferry_compiler::Pass;
use inferry_ir::{Digest, Digester};
use inferry_proto::v1;
use inferry_store::{ActivityRow, Database, Packed, now};
use parking_lot::Mutex;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{load::Load, metrics::seconds_buckets};

const SAVE_EVERY: Duration = Duration::from_secs(2);
const TRIM_EVERY: Duration = Duration::from_secs(60);

/// A kind of row, with how long and how many of a tenant's are kept.
struct Kind {
    name: &'static str,
    seconds: i64,
    rows: u32,
}

const WEEK: i64 = 7 * 24 * 3600;
const COMPILES: Kind = Kind { name: "compile", seconds: WEEK, rows: 2000 };
const PROCESSES: Kind = Kind { name: "process", seconds: 300, rows: 10_000 };
/// Each with the seconds in one period.
const PERIODS: [(Kind, i64); 2] = [
    (Kind { name: "short", seconds: 3600, rows: 50_000 }, 10),
    (Kind { name: "long", seconds: WEEK, rows: 50_000 }, 1800),
];

/// The rows about processes are under this name, which no tenant can have.
const NO_TENANT: &str = "";
const MOST_PENDING_RECORDS: usize = 500;
const METHODS_KEPT: usize = 50;

type Deferred = Box<dyn FnOnce() -> (v1::CompileRecord, Vec<v1::MethodCost>) + Send>;

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Journal(Arc<Book>);

struct Book {
    database: Option<Database>,
    /// Tells this process's rows from those of another with its name.
    id: Digest,
    process: v1::Process,
    load: Load,
    tenants: Mutex<FxHashMap<Arc<str>, Arc<Chapter>>>,
    /// Held while saving.
    trimmed: tokio::sync::Mutex<Option<Instant>>,
}

struct Chapter {
    tenant: Arc<str>,
    /// What has happened since the last save.
    unsaved: Mutex<(v1::Period, Vec<(i64, Deferred)>)>,
    /// The current period of each length, as it was last saved.
    current: Mutex<[v1::Period; PERIODS.len()]>,
}

/// One tenant's part of the journal. It is cheap to clone.
#[derive(Clone)]
pub struct Pages {
    journal: Journal,
    chapter: Arc<Chapter>,
}

fn blank_period(start: i64) -> v1::Period {
    let (latencies, pass_seconds) = (vec![0; seconds_buckets().count()], vec![0.0; Pass::ALL.len()]);
    v1::Period { start: start as u64, latencies, pass_seconds, ..Default::default() }
}

fn add_period(sum: &mut v1::Period, other: &v1::Period) {
    let add = |sum: &mut u32, count: &u32| *sum = sum.saturating_add(*count);
    add(&mut sum.requests, &other.requests);
    add(&mut sum.errors, &other.errors);
    add(&mut sum.from_memory, &other.from_memory);
    add(&mut sum.from_database, &other.from_database);
    add(&mut sum.compiled, &other.compiled);
    sum.latencies.iter_mut().zip(&other.latencies).for_each(|(sum, count)| add(sum, count));
    sum.pass_seconds.iter_mut().zip(&other.pass_seconds).for_each(|(sum, seconds)| *sum += seconds);
}

fn costliest(costs: impl Iterator<Item = v1::MethodCost>, count: usize) -> Vec<v1::MethodCost> {
    let mut sums = FxHashMap::default();
    costs.for_each(|it| *sums.entry((it.method, it.file, it.line)).or_insert(0.0) += it.seconds);
    let sums = sums.into_iter().map(|((method, file, line), seconds)| v1::MethodCost { method, file, line, seconds });
    let mut sums: Vec<_> = sums.collect();
    sums.sort_unstable_by(|a, b| b.seconds.total_cmp(&a.seconds));
    sums.truncate(count);
    sums
}

fn row(kind: &Kind, id: Digest, at: i64, message: &impl Message) -> ActivityRow {
    ActivityRow { id, kind: kind.name, at, content: Packed::new(&message.encode_to_vec()) }
}

fn random_id() -> Digest {
    Digester::new("activity").number(fastrand::u64(..)).number(now() as u64).number(std::process::id().into()).finish()
}

impl Journal {
    /// Saves from now on, until it is dropped.
    pub(crate) fn start(database: Option<Database>, process: v1::Process, load: Load) -> Self {
        let process = v1::Process { started: now() as u64, version: inferry_compiler::VERSION.to_owned(), ..process };
        let (tenants, trimmed) = Default::default();
        let book = Arc::new(Book { database, id: random_id(), process, load, tenants, trimmed });
        let weak = Arc::downgrade(&book);
        tokio::spawn(async move {
            while let Some(book) = weak.upgrade() {
                Self(book).save(true).await;
                tokio::time::sleep(SAVE_EVERY).await;
            }
        });
        Self(book)
    }

    pub fn pages(&self, tenant: &str) -> Pages {
        let mut tenants = self.0.tenants.lock();
        let chapter = tenants.get(tenant).cloned().unwrap_or_else(|| {
            let (unsaved, current) = (Mutex::new((blank_period(0), Vec::new())), Mutex::default());
            let chapter = Arc::new(Chapter { tenant: tenant.into(), unsaved, current });
            tenants.insert(tenant.into(), chapter.clone());
            chapter
        });
        Pages { journal: self.clone(), chapter }
    }

    pub(crate) async fn close(&self) {
        self.save(false).await;
    }

    pub(crate) async fn save(&self, up: bool) {
        let Some(database) = &self.0.database else { return };
        if let Err(error) = self.save_to(database, up).await {
            tracing::info!(%error, "some of the dashboard's history was not saved");
        }
    }

    async fn save_to(&self, database: &Database, up: bool) -> crate::Result<()> {
        let (book, mut trimmed) = (&self.0, self.0.trimmed.lock().await);
        let chapters: Vec<_> = book.tenants.lock().values().cloned().collect();
        // All are taken before any save can fail, since a record that waits keeps its engine alive.
        let (own, taken) = (book.clone(), chapters.clone());
        let rows = tokio::task::spawn_blocking(move || taken.iter().map(|it| it.take_rows(&own)).collect::<Vec<_>>());
        for (chapter, rows) in chapters.iter().zip(rows.await?).filter(|(_, rows)| !rows.is_empty()) {
            database.save_activity(&chapter.tenant, &rows).await?;
        }
        let Load { busy, waiting, compiler_bytes, .. } = &book.load;
        let (busy, waiting, compiler_bytes) = (busy.get() as u32, waiting.get() as u32, compiler_bytes.get() as u64);
        let process = v1::Process { seen: now() as u64, up, busy, waiting, compiler_bytes, ..book.process.clone() };
        database.save_activity(NO_TENANT, &[row(&PROCESSES, book.id, now(), &process)]).await?;
        if !up || trimmed.is_none_or(|time| time.elapsed() > TRIM_EVERY) {
            *trimmed = Some(Instant::now());
            let kinds = || [&COMPILES, &PERIODS[0].0, &PERIODS[1].0];
            let owned: Vec<_> = chapters.iter().flat_map(|it| kinds().map(|kind| (&*it.tenant, kind))).collect();
            for (tenant, kind) in owned.into_iter().chain([(NO_TENANT, &PROCESSES)]) {
                database.trim_activity(tenant, kind.name, now() - kind.seconds * 1000, kind.rows).await?;
            }
        }
        Ok(())
    }
}

impl Chapter {
    fn take_rows(&self, book: &Book) -> Vec<ActivityRow> {
        let (period, records) = mem::replace(&mut *self.unsaved.lock(), (blank_period(0), Vec::new()));
        let (mut rows, mut methods) = (Vec::new(), Vec::new());
        if records.is_empty() && period == blank_period(0) {
            return rows;
        }
        for (time, describe) in records {
            let ((record, costs), id) = (describe(), random_id());
            let record = v1::CompileRecord {
                id: id.to_string(),
                time: time as u64,
                process: book.process.name.clone(),
                ..record
            };
            rows.push(row(&COMPILES, id, time, &record));
            methods.extend(costs);
        }
        for ((kind, seconds), current) in PERIODS.iter().zip(&mut *self.current.lock()) {
            let start = now() / (seconds * 1000) * seconds * 1000;
            if current.start != start as u64 {
                *current = blank_period(start);
            }
            add_period(current, &period);
            current.methods = costliest(current.methods.drain(..).chain(methods.iter().cloned()), METHODS_KEPT);
            let id = Digester::new("period").digest(book.id).number(*seconds as u64).number(start as u64).finish();
            rows.push(row(kind, id, start, current));
        }
        rows
    }
}

impl Pages {
    pub fn count_request(&self, time: Duration, failed: bool) {
        let bucket = seconds_buckets().take_while(|&bound| bound < time.as_secs_f64()).count();
        self.update(|period| {
            period.requests += 1;
            period.errors += u32::from(failed);
            let last = period.latencies.len() - 1;
            period.latencies[bucket.min(last)] += 1;
        });
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut v1::Period)) {
        change(&mut self.chapter.unsaved.lock().0);
    }

    /// `describe` runs later, on another thread. It also gives the compile's costliest methods.
    pub(crate) fn record(&self, describe: impl FnOnce() -> (v1::CompileRecord, Vec<v1::MethodCost>) + Send + 'static) {
        let records = &mut self.chapter.unsaved.lock().1;
        if records.len() < MOST_PENDING_RECORDS && self.journal.0.database.is_some() {
            records.push((now(), Box::new(describe)));
        }
    }
}
