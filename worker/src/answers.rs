//! Needs and their answers. An answer is taken only together with its question, against which it is checked.
//!
//! A request's own answers come first. The first answer to each need is also shared, for requests that have none. A
//! shared generated body is only a guess at what another process would generate, so a result lists the bodies that it
//! assumed, and a client that runs the code confirms them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use inferry_compiler::{self as compiler, Answer, AnswerContent, Answers, Assumption, Need, World};
use inferry_ir::{Digest, Digester, MethodHead, Node, Term};
use inferry_proto::{
    TermList, TermWriter, read_flags,
    v1::{self, answer::Answer as Form},
};
use inferry_store::Packed;
use parking_lot::{Mutex, RwLock};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{
    Reason,
    engine::Engine,
    error::{Result, parse_digest},
    session::{Failure, Session},
};

/// By the id of the need. The first answer stays.
#[derive(Default)]
pub(crate) struct SharedAnswers(RwLock<FxHashMap<Digest, Answer>>);

impl SharedAnswers {
    fn get(&self, id: Digest) -> Option<Answer> {
        self.0.read().get(&id).cloned()
    }

    /// The digest of the earlier answer, if this is not the first.
    fn offer(&self, id: Digest, answer: &Answer) -> Option<Digest> {
        let mut answers = self.0.write();
        let earlier = answers.get(&id).map(Answer::digest);
        answers.entry(id).or_insert_with(|| answer.clone());
        earlier
    }
}

/// The answers that one request compiles with.
pub(crate) struct RequestAnswers {
    engine: Arc<Engine>,
    world: Arc<World>,
    /// The request's own, by the id of the need. Each is read when its question comes up.
    offered: FxHashMap<Digest, v1::Answer>,
    read: Mutex<FxHashMap<Digest, Result<Answer>>>,
    own_bodies_only: bool,
    /// Whether one that was read is not the shared one.
    diverges: AtomicBool,
}

impl Answers for RequestAnswers {
    fn get(&self, need: Need) -> Option<Answer> {
        match self.own(need) {
            Some(own) => own.ok(),
            None => self.engine.answers.get(need.id).filter(|_| self.takes_shared(need)),
        }
    }

    fn are_shared(&self) -> bool {
        self.offered.is_empty() && !self.own_bodies_only
    }
}

pub(crate) fn digest(answers: &[v1::Answer]) -> Digest {
    let mut digester = Digester::new("answers");
    answers.iter().for_each(|answer| _ = digester.bytes(&answer.encode_to_vec()));
    digester.finish()
}

type AnyError = Box<dyn std::error::Error>;

impl Session {
    /// Runs `work` again and again, until it needs nothing that the request or the store has.
    pub(crate) fn with_answers<T>(
        &self,
        mut work: impl FnMut() -> std::result::Result<T, compiler::Error>,
    ) -> std::result::Result<T, Failure> {
        loop {
            let result = work();
            let Err(compiler::Error::Needs(needs)) = &result else { return Ok(result?) };
            let mut found = false;
            for &need in needs {
                found |= self.answers.look_up(need)?;
            }
            if !found {
                return Ok(result?);
            }
        }
    }

    pub(crate) fn ask(&self, need: Need) -> Result<v1::Need> {
        let mut terms = TermWriter::new(self.engine.universe(), &*self.world);
        let question = terms.write(need.question).map_err(|error| Reason::Internal.because(error))?;
        Ok(v1::Need { id: need.id.to_string(), terms: terms.finish(), question })
    }
}

impl RequestAnswers {
    pub(crate) fn new(
        engine: Arc<Engine>,
        world: Arc<World>,
        answers: Vec<v1::Answer>,
        own_bodies_only: bool,
    ) -> Result<Self> {
        let by_id = |answer: v1::Answer| Ok((parse_digest(&answer.id, "a need's id")?, answer));
        let offered = answers.into_iter().map(by_id).collect::<Result<_>>()?;
        Ok(Self { engine, world, offered, read: Mutex::default(), own_bodies_only, diverges: false.into() })
    }

    /// Whether the results so far may differ from those of a request with no answers of its own. Such a result must
    /// not be remembered as the world's.
    pub(crate) fn diverges(&self) -> bool {
        self.diverges.load(Ordering::Relaxed)
    }

    /// Whether the request may have a result that was made with these generated bodies.
    pub(crate) fn agrees_with(&self, assumptions: &[Assumption]) -> Result<bool> {
        for assumption in assumptions.iter().filter(|_| !self.are_shared()) {
            let own = self.own(self.engine.compiler.need(&self.world, assumption.question)).transpose()?;
            if own.map_or(self.own_bodies_only, |own| own.digest() != assumption.answer) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn takes_shared(&self, need: Need) -> bool {
        !(self.own_bodies_only && matches!(self.engine.universe()[need.question], Node::Instance { .. }))
    }

    fn own(&self, need: Need) -> Option<Result<Answer>> {
        let wire = self.offered.get(&need.id)?;
        Some(self.read.lock().entry(need.id).or_insert_with(|| self.accept(need, wire.clone())).clone())
    }

    /// Returns whether the need has an answer now. It may ask the store.
    fn look_up(&self, need: Need) -> Result<bool> {
        if self.own(need).transpose()?.is_none() && self.takes_shared(need) {
            match self.stored_answer(need) {
                Ok(answer) => _ = answer.map(|answer| self.engine.answers.offer(need.id, &answer)),
                Err(error) => self.engine.ledger.report(&error),
            }
        }
        Ok(self.get(need).is_some())
    }

    /// `None` also if the answer names a type that this world lacks.
    fn stored_answer(&self, need: Need) -> Result<Option<Answer>> {
        let Some((_, packed)) = self.engine.ledger.memos(&[need.id])?.pop() else { return Ok(None) };
        let bytes = packed.unpack()?;
        self.engine.absorb(bytes.len());
        Ok(v1::Answer::decode(&*bytes).ok().and_then(|mut wire| self.read_answer(need.question, &mut wire).ok()))
    }

    /// Reads one of the request's answers, and shares it if it is the first.
    fn accept(&self, need: Need, mut wire: v1::Answer) -> Result<Answer> {
        let invalid = |error| Reason::InvalidAnswer.because(format!("the answer to need {}: {error}", need.id));
        let answer = self.read_answer(need.question, &mut wire).map_err(invalid)?;
        match self.engine.answers.offer(need.id, &answer) {
            Some(shared) if shared == answer.digest() => {}
            Some(_) => self.diverges.store(true, Ordering::Relaxed),
            None => {
                self.engine.absorb(wire.encoded_len());
                let ledger = &self.engine.ledger;
                ledger.defer(move |findings| findings.memos.push((need.id, Packed::new(&wire.encode_to_vec()))));
            }
        }
        Ok(answer)
    }

    /// Also gives each type in `wire` its identity, so that it means the same in any world.
    fn read_answer(&self, question: Term, wire: &mut v1::Answer) -> std::result::Result<Answer, AnyError> {
        let universe = self.engine.universe();
        let terms = TermList::read(universe, &*self.world, &wire.terms)?;
        for (index, term) in (0..).zip(&mut wire.terms) {
            if let Node::Name(name) = universe[terms.get(index)?] {
                term.data = universe.identity(name).0.into();
            }
        }
        let content = match (&wire.answer, &universe[question]) {
            (None, _) => AnswerContent::Failed,
            (Some(Form::Value(value)), Node::Syntax { .. }) => AnswerContent::Value(terms.closed(universe, *value)?),
            (Some(Form::Generated(generated)), &Node::Instance { method, signature }) => {
                let &v1::GeneratedBody { ref body, argument_count, vararg, flags } = generated;
                let head = &self.world.method(method).ok_or("this world lacks the method")?.head;
                let key = universe.intern(Node::Method { table: None, signature });
                MethodHead { key, argument_count, vararg, ..head.clone() }.check(universe)?;
                let source = terms.read_body(body.as_ref().ok_or("it has no body")?)?;
                inferry_ir::verify(universe, &source.body, argument_count, head.check(universe)?)?;
                AnswerContent::Body { source: Arc::new(source), argument_count, vararg, flags: read_flags(flags)? }
            }
            _ => return Err("a generated method takes a body, and a foreign call takes a value".into()),
        };
        Ok(Answer::new(universe, content))
    }
}
