//! Turns the compiler's errors into messages that name the signature and quote the source.

use inferry_compiler as compiler;
use inferry_ir::render_error;

use crate::{
    Error, Reason,
    modules::Module,
    session::{Session, Target},
};

impl Session {
    pub(crate) fn diagnose(&self, error: &compiler::Error, target: Option<&Target>) -> Error {
        use compiler::Error::*;
        let reason = match error {
            Needs(_) => Reason::NeedsClient,
            NoMethod { .. } => Reason::NoMethod,
            BadSignature { .. } => Reason::InvalidSignature,
            NoBody { .. } => Reason::NoBody,
            TransparentCycle { .. } => Reason::TransparentCycle,
            TooLarge { .. } | TooMuchWork { .. } | TooMuchMemory { .. } => Reason::LimitExceeded,
            RulesLoop { .. } | RuleChangesType { .. } => Reason::BadRules,
            InvalidOutput(_) => Reason::Internal,
            Cancelled => Reason::Cancelled,
        };
        let universe = self.engine.universe();
        let subject = target.map(|target| format!(" `{}`", self.engine.compiler.call_name(target.signature)));
        let message = format!("cannot compile{}: {error}", subject.unwrap_or_default());
        let calls = error.notes().into_iter().map(|(call, note)| (self.world.locate(universe, call), note));
        let entry = target.and_then(|target| Some((target.location.clone()?, "for this entry".to_owned())));
        let notes: Vec<_> = calls.chain(entry).collect();
        if notes.is_empty() {
            return reason.because(message);
        }
        let files = || self.files.iter().rev().chain([Module::prelude()]).filter_map(Module::file);
        let source = |path: &str| files().find(|file| file.path == path).map(|file| file.text.as_str());
        reason.because(render_error(&message, &notes, &source))
    }
}
