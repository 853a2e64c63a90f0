//! The client's answers, each turned once into what inference uses.

use std::sync::Arc;

use inferry_ir::{Digest, Digester, Method, MethodHead, Node, Term};

use crate::{Answer, Need, infer::Run, prepare::MethodId};

#[derive(Clone, Copy)]
pub(crate) struct Received {
    pub content: Content,
    /// The answer's digest, as a string, which is a compact way to hold one.
    pub digest: Term,
}

#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// A stand-in for the generated method, with this body.
    Body(MethodId),
    Value(Term),
    Failed,
}

impl Run<'_> {
    /// The client's answer, if it has given one. A generator may call anything that was defined before it, so its
    /// answers are kept apart by the world in which its method was defined.
    pub(crate) fn find_answer(&self, question: Term) -> Result<Received, Need> {
        let is_generated = matches!(self.universe[question], Node::Instance { .. });
        let defined = is_generated.then(|| self.job.world.defined(question)).flatten();
        if is_generated && defined.is_none() {
            return Ok(self.receive(Answer::Failed, None));
        }
        let key = (question, defined.map_or(Digest::default(), |defined| defined.world));
        if let Some(received) = self.compiler.received.get(&key) {
            return Ok(*received);
        }
        let id = Digester::new("need").digest(key.1).digest(self.universe.digest(question)).finish();
        let answer = self.job.answers.get(id).ok_or(Need { id, question })?;
        let received = self.receive(answer, defined.map(|defined| &*defined.method));
        Ok(*self.compiler.received.entry(key).or_insert(received))
    }

    fn receive(&self, answer: Answer, generator: Option<&Method>) -> Received {
        let (universe, mut digester) = (self.universe, Digester::new("answer"));
        let content = match (answer, generator) {
            (Answer::Body { source, argument_count, vararg, flags }, Some(Method { head, location, .. })) => {
                let head = MethodHead { argument_count, vararg, flags: flags | head.flags, ..head.clone() };
                let stand_in = Arc::new(Method::new(head, location.clone(), Some((*source).clone())));
                digester.digest(stand_in.digest(universe));
                Content::Body(self.compiler.methods.intern(&stand_in))
            }
            (Answer::Value(value), _) => {
                digester.digest(universe.digest(value));
                Content::Value(value)
            }
            _ => Content::Failed,
        };
        Received { content, digest: universe.intern(Node::String(digester.finish().0.into())) }
    }
}
