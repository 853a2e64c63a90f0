//! The client's answers, each turned once into what inference uses.

use std::sync::Arc;

use inferry_ir::{Digest, Digester, Method, MethodHead, Node, Term};
use rustc_hash::FxHashSet;

use super::Reading;
use crate::{Answer, AnswerContent, Assumption, Compiled, Compiler, Need, World, infer::Run, prepare::MethodId};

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

impl Compiler {
    /// How a question is put in a world. A generator may call anything that was defined before it, so its answers are
    /// kept apart by the world that defined its method. A foreign call is answered by the client's runtime, which the
    /// world's first module identifies.
    pub fn need(&self, world: &World, question: Term) -> Need {
        let scope = match self.universe[question] {
            Node::Instance { .. } => world.defined(question).map_or_else(Digest::default, |defined| defined.world),
            _ => world.ancestor(1).id(),
        };
        let id = Digester::new("scoped need").digest(scope).digest(self.universe.digest(question)).finish();
        Need { id, question }
    }

    /// The generated bodies that a result depends on, callees' included, in an order that depends on content alone.
    pub fn assumptions(&self, compiled: &Compiled) -> Vec<Assumption> {
        let (mut assumptions, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![compiled.basis]);
        while let Some(id) = pending.pop() {
            let instance = self.cache.get(id);
            if !instance.reads_answers || !seen.insert(id) {
                continue;
            }
            for &reading in &instance.reads {
                if let Reading::Answer(question, digest) = reading
                    && let (Node::Instance { .. }, Node::String(bytes)) =
                        (&self.universe[question], &self.universe[digest])
                {
                    let answer = Digest(bytes[..].try_into().expect("the string holds a digest"));
                    assumptions.push(Assumption { question, answer });
                }
            }
            pending.extend(instance.callees.iter().map(|callee| callee.instance));
        }
        assumptions.sort_by_cached_key(|assumption| self.universe.digest(assumption.question));
        assumptions.dedup();
        assumptions
    }
}

impl Run<'_> {
    /// The client's answer, if it has given one.
    pub(crate) fn find_answer(&self, question: Term) -> Result<Received, Need> {
        let is_generated = matches!(self.universe[question], Node::Instance { .. });
        let defined = is_generated.then(|| self.job.world.defined(question)).flatten();
        if is_generated && defined.is_none() {
            return Ok(self.receive(Answer::new(self.universe, AnswerContent::Failed), None));
        }
        let need = self.compiler.need(self.job.world, question);
        let answer = self.job.answers.get(need).ok_or(need)?;
        let key = (need.id, answer.digest());
        if let Some(received) = self.compiler.received.get(&key) {
            return Ok(*received);
        }
        let received = self.receive(answer, defined.map(|defined| &*defined.method));
        Ok(*self.compiler.received.entry(key).or_insert(received))
    }

    fn receive(&self, answer: Answer, generator: Option<&Method>) -> Received {
        let digest = self.universe.intern(Node::String(answer.digest().0.into()));
        let content = match (answer.content, generator) {
            (AnswerContent::Body { source, argument_count, vararg, flags }, Some(Method { head, location, .. })) => {
                let head = MethodHead { argument_count, vararg, flags: flags | head.flags, ..head.clone() };
                let stand_in = Arc::new(Method::new(head, location.clone(), Some((*source).clone())));
                Content::Body(self.compiler.methods.intern(&stand_in))
            }
            (AnswerContent::Value(value), _) => Content::Value(value),
            _ => Content::Failed,
        };
        Received { content, digest }
    }
}
