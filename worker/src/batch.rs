//! Compiles a list of signatures on several threads, and streams the results as they come.
//!
//! A thread takes one signature after another for a whole turn. Handing each to a thread, and its result back, would leave
//! the cores idle for a quarter of the time.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
    vec,
};

use futures_util::{Stream, StreamExt, stream};
use inferry_ir::OutputBudget;
use inferry_proto::v1::{self, compile_batch_response::Outcome};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{
    Call, Error, Tenant,
    error::{Result, catch},
    pool::wait,
    session::{self, Item, Session},
};

/// How long a thread takes up new signatures before it queues behind other requests again, and how long a result waits
/// for others to be sent with.
const TURN: Duration = Duration::from_millis(10);

/// How many signatures share one query of the store.
const FETCHED_TOGETHER: usize = 256;

struct Batch {
    tenant: Tenant,
    session: Session,
    length: usize,
    waiting: tokio::sync::Mutex<vec::IntoIter<Item>>,
    /// Whether any is waiting. The stream must not wait for the lock, which is held while the store is asked.
    is_unfinished: AtomicBool,
    done: Mutex<Vec<v1::CompileBatchResponse>>,
}

impl Tenant {
    /// Turns start only while the stream is polled, so a slow reader holds the work back.
    pub async fn compile_batch(
        &self,
        request: v1::CompileBatchRequest,
        call: Call,
    ) -> Result<impl Stream<Item = v1::CompileBatchResponse> + use<>> {
        session::check_length(request.signatures.len(), self.shared.settings)?;
        let (session, items) = self.on_pool(|engine, _| engine.open_batch(request, call)).await?;
        // The other threads let other requests have their turn.
        let threads = self.shared.settings.cores().min(items.len()).max(1);
        let (length, waiting) = (items.len(), items.into_iter().into());
        let batch = Arc::new(Batch {
            tenant: self.clone(),
            session,
            length,
            waiting,
            is_unfinished: true.into(),
            done: Mutex::default(),
        });
        let (asked, working) = (batch.clone(), batch.clone());
        let turns =
            stream::repeat(()).take_while(move |()| std::future::ready(asked.is_unfinished.load(Ordering::Relaxed)));
        let turns = turns.map(move |()| working.clone().turn()).buffer_unordered(threads);
        let results = stream::unfold((Some(Box::pin(turns)), batch), async |(mut turns, batch)| {
            if let Ok(None) = tokio::time::timeout(TURN, turns.as_mut()?.next()).await {
                turns = None;
            }
            let done = mem::take(&mut *batch.done.lock());
            Some((stream::iter(done), (turns, batch)))
        });
        Ok(results.flatten())
    }
}

impl Batch {
    /// The next signature, and its index.
    fn take(&self) -> Option<(u32, Item)> {
        let lock = || wait(async { Ok::<_, Error>(self.waiting.lock().await) });
        let mut waiting = self.waiting.try_lock().or_else(|_| lock()).ok()?;
        let index = self.length - waiting.len();
        self.is_unfinished.store(waiting.len() > 1, Ordering::Relaxed);
        if index.is_multiple_of(FETCHED_TOGETHER) {
            let next = waiting.as_slice().iter().take(FETCHED_TOGETHER).flatten();
            // A fault here is met again with its own signature.
            _ = catch(|| {
                self.session.fetch_ahead(next.map(|(_, target)| target.signature));
                Ok(())
            });
        }
        Some((index as u32, waiting.next()?))
    }

    /// It is a task of its own. Otherwise a turn that got a thread while its reader was stalled would hold it unused.
    async fn turn(self: Arc<Self>) {
        let mut task = JoinSet::new();
        let tenant = self.tenant.clone();
        let work = move |_: &Arc<_>, budget: &OutputBudget| {
            self.work(budget.cancelled);
            Ok(())
        };
        task.spawn(async move { tenant.on_pool(work).await });
        task.join_next().await;
    }

    fn work(&self, cancelled: &AtomicBool) {
        let started = Instant::now();
        while started.elapsed() < TURN && !cancelled.load(Ordering::Relaxed) {
            let Some((index, item)) = self.take() else { break };
            let budget = OutputBudget::new(self.session.engine.settings.reply_bytes, cancelled);
            let result = catch(|| self.compile(item, &budget));
            let outcome = result.map_or_else(|error| Outcome::Error(error.into()), Outcome::Response);
            self.done.lock().push(v1::CompileBatchResponse { index, outcome: Some(outcome) });
        }
    }

    fn compile(&self, item: Item, budget: &OutputBudget) -> Result<v1::CompileResponse> {
        let (tenant, (item, target)) = (&self.tenant, item?);
        let key = tenant.keyed("batch").digest(item).finish();
        if let Some(response) = tenant.remembered(key) {
            return Ok(response);
        }
        let response = self.session.compile(&[target], budget)?;
        tenant.remember(key, &response);
        tenant.note_uses(&response);
        Ok(response)
    }
}
