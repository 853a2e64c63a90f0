//! Needs and their answers. An answer is taken only together with its question, against which it is checked.
//!
//! A request's own answers come first. The first answer to each need is also shared, for requests that have none. A
//! shared generated body is only a guess at what another process would generate, so a result lists the bodies that it
//! assumed, and a client that runs the code confirms them. A guest's answers are never shared.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use inferry_compiler::{self as compiler, Answer, AnswerContent, Answers, Assumption, Need, World};
use inferry_ir::{Digest, Digester, MethodHead, Node, OutputBudget, Term};
use inferry_proto::{
    TermList, TermWriter, read_flags,
    v1::{self, answer::Answer as Form},
};
use inferry_store::{MemoRow, Packed};
use parking_lot::{Mutex, RwLock};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{
    Reason, Supplier,
    engine::Engine,
    error::{Result, parse_digest},
    session::{Failure, Session, counted},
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
    /// What the store has for those of them that have no shared answer in memory.
    stored: FxHashMap<Digest, Packed>,
    supplier: Supplier,
    /// Whether one of them may become the shared answer.
    may_share: bool,
    own_bodies_only: bool,
    /// Whether the shared answers may have been purged, so that none may be used.
    is_isolated: bool,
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
        self.offered.is_empty() && !self.own_bodies_only && !self.is_isolated
    }

    fn are_private(&self) -> bool {
        self.supplier.is_guest && self.diverges()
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

    pub(crate) fn ask(&self, needs: &[Need], budget: &OutputBudget) -> Result<Vec<v1::Need>> {
        let ask = |need: &Need| {
            let mut terms = TermWriter::new(self.engine.universe(), &*self.world);
            let question = terms.write(need.question).map_err(|error| Reason::Internal.because(error))?;
            counted(budget, v1::Need { id: need.id.to_string(), terms: terms.finish(), question })
        };
        needs.iter().map(ask).collect()
    }
}

impl RequestAnswers {
    pub(crate) fn new(
        engine: Arc<Engine>,
        world: Arc<World>,
        answers: Vec<v1::Answer>,
        supplier: Supplier,
        own_bodies_only: bool,
    ) -> Result<Self> {
        let by_id = |answer: v1::Answer| Ok((parse_digest(&answer.id, "a need's id")?, answer));
        let offered: FxHashMap<_, _> = answers.into_iter().map(by_id).collect::<Result<_>>()?;
        let (read, is_isolated) = (Mutex::default(), engine.has_lost_lease.load(Ordering::Relaxed));
        // An earlier answer in the store stays the first. It is fetched now, since the compiler must not wait for it.
        let unknown: Vec<_> =
            offered.keys().copied().filter(|&id| !is_isolated && engine.answers.get(id).is_none()).collect();
        let stored = engine.memos(&unknown).inspect_err(|error| engine.ledger.report(error));
        let may_share = stored.is_ok() && !is_isolated && !supplier.is_guest;
        let (stored, diverges) = (stored.into_iter().flatten().collect(), false.into());
        Ok(Self { engine, world, offered, read, stored, supplier, may_share, own_bodies_only, is_isolated, diverges })
    }

    /// Whether the request may have no result whose answers it has not seen to be its own.
    pub(crate) fn is_isolated(&self) -> bool {
        self.is_isolated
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
        !self.is_isolated
            && !(self.own_bodies_only && matches!(self.engine.universe()[need.question], Node::Instance { .. }))
    }

    fn own(&self, need: Need) -> Option<Result<Answer>> {
        let wire = self.offered.get(&need.id)?;
        Some(self.read.lock().entry(need.id).or_insert_with(|| self.accept(need, wire.clone())).clone())
    }

    /// Returns whether the need has an answer now. It may ask the store.
    fn look_up(&self, need: Need) -> Result<bool> {
        if self.own(need).transpose()?.is_none() && self.takes_shared(need) {
            match self.engine.memos(&[need.id]) {
                Ok(stored) => stored.iter().for_each(|(_, packed)| self.adopt(need, packed)),
                Err(error) => self.engine.ledger.report(&error),
            }
        }
        Ok(self.get(need).is_some())
    }

    /// Makes a stored answer the shared one in memory, unless it names a type that this world lacks.
    fn adopt(&self, need: Need, packed: &Packed) {
        let wire = packed.unpack().ok().and_then(|bytes| v1::Answer::decode(&*bytes).ok());
        if let Some(mut wire) = wire
            && let Ok(answer) = self.read_answer(need.question, &mut wire)
        {
            self.engine.absorb(wire.encoded_len());
            self.engine.answers.offer(need.id, &answer);
        }
    }

    /// Reads one of the request's answers, and shares it if it is the first and may be.
    fn accept(&self, need: Need, mut wire: v1::Answer) -> Result<Answer> {
        let invalid = |error| Reason::InvalidAnswer.because(format!("the answer to need {}: {error}", need.id));
        let answer = self.read_answer(need.question, &mut wire).map_err(invalid)?;
        self.stored.get(&need.id).into_iter().for_each(|packed| self.adopt(need, packed));
        let (engine, is_private) = (&self.engine, !self.may_share);
        let shared = if is_private {
            engine.answers.get(need.id).map(|it| it.digest())
        } else {
            engine.answers.offer(need.id, &answer)
        };
        match shared {
            Some(shared) if shared == answer.digest() => {}
            None if !is_private => {
                engine.absorb(wire.encoded_len());
                let provenance = self.supplier.provenance(engine.universe().display(need.question));
                engine.defer(move |findings| {
                    findings.memos.push(MemoRow {
                        key: need.id,
                        content: Packed::new(&wire.encode_to_vec()),
                        provenance,
                    });
                });
            }
            _ => self.diverges.store(true, Ordering::Relaxed),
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
