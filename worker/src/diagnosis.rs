//! Turns the compiler's errors into messages that name the signature and quote the source.

use inferry_compiler::{self as compiler, Place};
use inferry_ir::render_error;

use crate::{
    Error, Reason,
    modules::Module,
    session::{Session, Target},
};

/// A longer chain of calls is cut short.
const QUOTED_CALLS: usize = 10;

impl Session {
    pub(crate) fn diagnose(&self, error: &compiler::Error, target: &Target) -> Error {
        use compiler::Error::*;
        let (reason, calls): (Reason, &[Place]) = match error {
            Needs(_) => (Reason::NeedsClient, &[]),
            NoMethod { .. } => (Reason::NoMethod, &[]),
            BadSignature { .. } => (Reason::InvalidSignature, &[]),
            NoBody { .. } => (Reason::NoBody, &[]),
            TransparentCycle { calls } => (Reason::TransparentCycle, calls),
            TooLarge { calls, .. } => (Reason::LimitExceeded, calls),
            TooMuchWork { .. } => (Reason::LimitExceeded, &[]),
            InvalidOutput(_) => (Reason::Internal, &[]),
            Cancelled => (Reason::Cancelled, &[]),
        };
        let universe = self.engine.universe();
        let message = format!("cannot compile `{:.1000}`: {error}", universe.display_signature(target.signature));
        let calls = calls.iter().take(QUOTED_CALLS).enumerate().map(|(index, call)| {
            let note = if index == 0 { "at this call" } else { "while inlining this call" };
            (self.world.locate(universe, *call), note.to_owned())
        });
        let entry = target.location.clone().map(|location| (location, "for this entry".to_owned()));
        let notes: Vec<_> = calls.chain(entry).collect();
        if notes.is_empty() {
            return reason.because(message);
        }
        let files = || self.files.iter().rev().chain([Module::prelude()]).filter_map(Module::file);
        let source = |path: &str| files().find(|file| file.path == path).map(|file| file.text.as_str());
        reason.because(render_error(&message, &notes, &source))
    }
}
