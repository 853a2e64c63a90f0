//! Swift's SIL as a front end: reads canonical SIL into Inferry's IR, runs mandatory inlining, and prints SIL again.
//!
//! Types stay text. Only the functions that name a transparent function, and those that are inlined, are read at all;
//! the rest of the file passes through byte for byte. Nothing here does I/O: the caller keeps the cache.

mod compile;
mod coroutine;
mod flatten;
mod frontend;
mod instance;
mod keys;
mod module;
mod print;
mod read;
mod scan;
mod substitute;
mod template;
mod types;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use inferry_compiler::Edits;
pub use inferry_compiler::mandatory::Shape;
use inferry_ir::{Digest, Location, render_error};

use module::Outline;

/// A file of SIL.
pub struct Source {
    path: Arc<str>,
    text: String,
}

/// A file that has been split into functions.
pub struct Module<'t> {
    outline: Outline<'t>,
    keys: Vec<Option<Digest>>,
}

/// What is cached for a function. It holds wherever the function has the same key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The function after inlining. A large one that was not in the output has none.
    pub text: Option<String>,
    pub shape: Shape,
    /// Each with its statement.
    pub remarks: Vec<(u32, String)>,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Setting this ends the compile at the next function.
    pub cancelled: &'a AtomicBool,
    /// Whether to fill [`Outcome::changes`]. The cache is then not read.
    pub lists_changes: bool,
    /// The most instructions that inlining may give one function.
    pub largest_body: u32,
}

pub struct Outcome {
    pub result: Result<Compiled, Refusal>,
    /// The entries that the cache lacked. Functions without errors have them even if the module is refused.
    pub made: Vec<(Digest, Entry)>,
    pub statistics: Statistics,
    /// For each function that changed, its code and then each edit.
    pub changes: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Compiled {
    pub text: String,
    /// Why transparent calls stay, each with its file and line.
    pub remarks: Vec<String>,
}

/// The work that a compile really did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    pub calls_inlined: u64,
    pub edits: Edits,
    pub reading: Duration,
    /// The pass, with loading each body into the editor and writing it back.
    pub inlining: Duration,
    pub printing: Duration,
}

/// One or more errors, ready to print. The kind is the first one's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The text is malformed, or is SIL that cannot be inlined soundly.
    Invalid,
    Cycle,
    Limit,
    Cancelled,
}

impl Source {
    /// Whether a file is taken to be SIL: by its name, or else by a first line that only SIL has.
    pub fn is_sil(path: &str, text: &str) -> bool {
        let first = || text.trim_start_matches('\u{feff}').lines().map(scan::code).find(|code| !code.is_empty());
        path.ends_with(".sil") || first().is_some_and(|code| code.starts_with("sil_stage "))
    }

    /// `path` is only for messages.
    pub fn new(path: &str, mut text: String) -> Self {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Self { path: path.into(), text }
    }

    fn at(&self, line: u32) -> Location {
        Location { file: self.path.clone(), line, column: 0 }
    }

    fn refuse(&self, line: u32, message: &str) -> Refusal {
        let notes = [(self.at(line), String::new())];
        Refusal { kind: RefusalKind::Invalid, message: render_error(message, &notes, &|_| Some(&self.text)) }
    }
}

impl<'t> Module<'t> {
    pub fn new(source: &'t Source) -> Result<Self, Refusal> {
        let outline = Outline::of(source)?;
        Ok(Self { keys: keys::keys(&outline), outline })
    }

    /// The name and cache key of each function that names a transparent one. No other function changes.
    pub fn functions(&self) -> impl Iterator<Item = (&'t str, Digest)> {
        self.outline.functions.iter().zip(&self.keys).filter_map(|(function, key)| Some((function.name, (*key)?)))
    }

    /// The result is the same whatever `cache` has.
    pub fn compile(&self, cache: &dyn Fn(Digest) -> Option<Arc<Entry>>, options: Options) -> Outcome {
        self.compile_within(cache, options, usize::MAX)
    }

    /// The same, unless the functions that it prints, or the module that they add up to, have more than `most_bytes`.
    pub fn compile_within(
        &self,
        cache: &dyn Fn(Digest) -> Option<Arc<Entry>>,
        options: Options,
        most_bytes: usize,
    ) -> Outcome {
        compile::compile(self, cache, options, most_bytes)
    }
}
