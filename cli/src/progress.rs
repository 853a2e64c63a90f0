//! Shows at a terminal that long work is going on.

use std::{
    io::{IsTerminal, stderr},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use inferry_worker::Progress;

const QUIET_FOR: Duration = Duration::from_millis(400);
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// A server reports no progress, and neither does a single entry, so then only the time is shown.
pub async fn during<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let draw = async {
        tokio::time::sleep(QUIET_FOR).await;
        let bar = ProgressBar::no_length().with_elapsed(QUIET_FOR).with_finish(ProgressFinish::AndClear);
        loop {
            let (done, total) = (progress.done.load(Relaxed), progress.total.load(Relaxed));
            let template =
                if total > 1 { "Compiling [{bar:30}] {pos}/{len} {elapsed}" } else { "Compiling {spinner} {elapsed}" };
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> "));
            bar.set_length(total);
            bar.set_position(done);
            bar.tick();
            tokio::time::sleep(REDRAW_EVERY).await;
        }
    };
    tokio::select! {
        result = work => result,
        never = draw, if stderr().is_terminal() => never,
    }
}
