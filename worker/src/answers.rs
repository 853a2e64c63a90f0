//! Needs and their answers. An answer is taken only together with its question, against which it is checked.

use std::sync::Arc;

use inferry_compiler::{self as compiler, Answer, Answers, Need};
use inferry_ir::{Digest, Digester, MethodHead, Node, Term};
use inferry_proto::{
    TermList, TermWriter, read_flags,
    v1::{self, answer::Answer as Form},
};
use inferry_store::Packed;
use parking_lot::RwLock;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{
    Reason,
    error::{Result, parse_digest},
    session::{Failure, Session},
};

enum State {
    /// With its question. Knowing that saves the compile that would find the need again.
    Asked(Term),
    Answered(Answer),
}

/// By the id of the need. The first answer stays.
#[derive(Default)]
pub(crate) struct KnownAnswers(RwLock<FxHashMap<Digest, State>>);

impl Answers for KnownAnswers {
    fn get(&self, id: Digest) -> Option<Answer> {
        match self.0.read().get(&id)? {
            State::Asked(_) => None,
            State::Answered(answer) => Some(answer.clone()),
        }
    }
}

impl KnownAnswers {
    fn open_need(&self, id: Digest) -> Option<Need> {
        match *self.0.read().get(&id)? {
            State::Asked(question) => Some(Need { id, question }),
            State::Answered(_) => None,
        }
    }

    /// Returns whether this is the first answer.
    fn settle(&self, id: Digest, answer: Answer) -> bool {
        let mut states = self.0.write();
        let first = !matches!(states.get(&id), Some(State::Answered(_)));
        if first {
            states.insert(id, State::Answered(answer));
        }
        first
    }
}

pub(crate) fn digest(answers: &[v1::Answer]) -> Digest {
    let mut digester = Digester::new("answers");
    answers.iter().for_each(|answer| _ = digester.bytes(&answer.encode_to_vec()));
    digester.finish()
}

type AnyError = Box<dyn std::error::Error>;

impl Session {
    /// Takes the request's answers to needs that this engine has reported, and keeps the others until it meets theirs.
    pub(crate) fn offer(&mut self, answers: Vec<v1::Answer>) -> Result<()> {
        for answer in answers {
            let id = parse_digest(&answer.id, "a need's id")?;
            match self.engine.answers.open_need(id) {
                Some(need) => self.accept(need, answer)?,
                None => _ = self.offered.insert(id, answer),
            }
        }
        Ok(())
    }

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
                found |= self.look_up(need)?;
            }
            if !found {
                return Ok(result?);
            }
        }
    }

    pub(crate) fn ask(&self, need: Need) -> Result<v1::Need> {
        self.engine.answers.0.write().entry(need.id).or_insert(State::Asked(need.question));
        let mut terms = TermWriter::new(self.engine.universe(), &*self.world);
        let question = terms.write(need.question).map_err(|error| Reason::Internal.because(error))?;
        Ok(v1::Need { id: need.id.to_string(), terms: terms.finish(), question })
    }

    /// Returns whether the need has an answer now. A stored one comes first, since others have used it.
    fn look_up(&self, need: Need) -> Result<bool> {
        let (answers, ledger) = (&self.engine.answers, &self.engine.ledger);
        match self.stored_answer(need) {
            Ok(answer) => _ = answer.map(|answer| answers.settle(need.id, answer)),
            Err(error) => ledger.report(&error),
        }
        if let Some(answer) = self.offered.get(&need.id) {
            self.accept(need, answer.clone())?;
        }
        Ok(answers.get(need.id).is_some())
    }

    /// `None` also if the answer names a type that this world lacks.
    fn stored_answer(&self, need: Need) -> Result<Option<Answer>> {
        let Some((_, packed)) = self.engine.ledger.memos(&[need.id])?.pop() else { return Ok(None) };
        let bytes = packed.unpack()?;
        self.engine.absorb(bytes.len());
        Ok(v1::Answer::decode(&*bytes).ok().and_then(|mut wire| self.read_answer(need.question, &mut wire).ok()))
    }

    fn accept(&self, need: Need, mut wire: v1::Answer) -> Result<()> {
        let invalid = |error| Reason::InvalidAnswer.because(format!("the answer to need {}: {error}", need.id));
        let answer = self.read_answer(need.question, &mut wire).map_err(invalid)?;
        if self.engine.answers.settle(need.id, answer) {
            self.engine.absorb(wire.encoded_len());
            let ledger = &self.engine.ledger;
            ledger.defer(move |findings| findings.memos.push((need.id, Packed::new(&wire.encode_to_vec()))));
        }
        Ok(())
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
        match (&wire.answer, &universe[question]) {
            (None, _) => Ok(Answer::Failed),
            (Some(Form::Value(value)), Node::Syntax { .. }) => Ok(Answer::Value(terms.closed(universe, *value)?)),
            (Some(Form::Generated(generated)), &Node::Instance { method, signature }) => {
                let &v1::GeneratedBody { ref body, argument_count, vararg, flags } = generated;
                let head = &self.world.method(method).ok_or("this world lacks the method")?.head;
                let key = universe.intern(Node::Method { table: None, signature });
                MethodHead { key, argument_count, vararg, ..head.clone() }.check(universe)?;
                let source = terms.read_body(body.as_ref().ok_or("it has no body")?)?;
                inferry_ir::verify(universe, &source.body, argument_count, head.check(universe)?)?;
                Ok(Answer::Body { source: Arc::new(source), argument_count, vararg, flags: read_flags(flags)? })
            }
            _ => Err("a generated method takes a body, and a foreign call takes a value".into()),
        }
    }
}
