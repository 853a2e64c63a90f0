//! Bounds what one reply may hold. Terms share their parts, so their text can be exponentially longer than the input.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering},
};

/// How many more bytes of output may be made, and whether anyone still waits for them.
pub struct OutputBudget<'a> {
    pub cancelled: &'a AtomicBool,
    limit: usize,
    spent: Cell<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutputError {
    #[error("the reply would be larger than {} MiB", limit >> 20)]
    TooLarge { limit: usize },
    #[error("the request was cancelled")]
    Cancelled,
}

impl<'a> OutputBudget<'a> {
    pub fn new(limit: usize, cancelled: &'a AtomicBool) -> Self {
        Self { cancelled, limit, spent: Cell::new(0) }
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.spent.get())
    }

    /// Fails if spending this much would, and so also once any spending has.
    pub fn check(&self, bytes: usize) -> Result<(), OutputError> {
        if self.cancelled.load(Ordering::Relaxed) {
            Err(OutputError::Cancelled)
        } else if self.spent.get().saturating_add(bytes) > self.limit {
            Err(OutputError::TooLarge { limit: self.limit })
        } else {
            Ok(())
        }
    }

    pub fn spend(&self, bytes: usize) -> Result<(), OutputError> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        self.check(0)
    }
}

/// The longest that a name, a path, a type or an instruction may be where it is quoted for people.
pub const LONGEST_QUOTE: usize = 4096;

/// `text`, or its start and `...` if it is longer than [`LONGEST_QUOTE`].
pub fn abridge(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_QUOTE);
    [&text[..end], if end < text.len() { "..." } else { "" }].concat()
}
