//! A code instance in memory, and its forms in a reply and in the store.

use std::sync::LazyLock;

use inferry_compiler::{Assumption, Compiled, Compiler, MethodInstance, Read, VERSION, World};
use inferry_ir::{
    Body, Digest, Digester, Flags, Instruction, Node, Operand, Origin, OutputBudget, StaticParameter, Term, Universe,
};
use inferry_proto::{TermList, TermWriter, read_flags, v1};
use inferry_store::{InstanceKey, Packed};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{Reason, error::Result, ledger::abridged, session::counted};

/// The version of the stored forms, which docs/storage.md describes.
const FORMAT: u64 = 1;

/// The compiler's version and the forms'. It is part of every key.
pub(crate) static PRODUCER: LazyLock<String> = LazyLock::new(|| format!("{VERSION}/{FORMAT}"));

type Converted<T> = std::result::Result<T, inferry_proto::Error>;

/// It holds no file or line, and nothing else that depends on the world in which it is wanted.
pub(crate) struct CodeInstance {
    pub(crate) id: Digest,
    pub(crate) key: InstanceKey,
    /// A `Node::Instance`.
    pub(crate) instance: Term,
    pub(crate) static_parameters: Vec<StaticParameter>,
    pub(crate) argument_types: Vec<Term>,
    pub(crate) return_type: Term,
    pub(crate) effects: Flags,
    pub(crate) body: Option<Body>,
    pub(crate) remarks: Vec<(Origin, String)>,
    pub(crate) assumptions: Vec<Assumption>,
}

impl CodeInstance {
    pub(crate) fn new(compiler: &Compiler, key: InstanceKey, wanted: &MethodInstance, compiled: &Compiled) -> Self {
        let universe = compiler.universe();
        Self {
            id: Digest::default(),
            key,
            instance: universe.intern(Node::Instance { method: wanted.method.head.key, signature: wanted.signature }),
            static_parameters: wanted.static_parameters.to_vec(),
            argument_types: compiled.argument_types.clone(),
            return_type: compiled.return_type,
            effects: compiled.effects,
            body: compiled.body.clone(),
            remarks: compiled.remarks.iter().map(|remark| (remark.origin, remark.message.to_owned())).collect(),
            assumptions: compiler.assumptions(compiled),
        }
        .identified(universe)
    }

    /// The id covers the key and the code, so it is the same wherever and whenever the same code is compiled.
    fn identified(self, universe: &Universe) -> Self {
        let mut digester = Digester::new("code instance");
        digester.digest(self.key.digest).number(self.effects.bits().into()).number(self.argument_types.len() as u64);
        for &ty in self.argument_types.iter().chain([&self.return_type]) {
            digester.digest(universe.digest(ty));
        }
        digester.number(self.remarks.len() as u64);
        for (origin, message) in &self.remarks {
            digester.number(origin.site.into()).number(origin.statement.into()).bytes(message.as_bytes());
        }
        if let Some(body) = &self.body {
            body.digest_into(universe, &mut digester);
        }
        for assumption in &self.assumptions {
            digester.digest(universe.digest(assumption.question)).digest(assumption.answer);
        }
        Self { id: digester.finish(), ..self }
    }

    /// Roughly how many bytes it holds, terms apart.
    pub(crate) fn size(&self) -> usize {
        let body = self.body.as_ref().map_or(0, |body| {
            size_of_val::<[Instruction]>(body.instructions()) + size_of_val::<[Operand]>(body.all_operands())
        });
        size_of::<Self>() + 2 * body + 100 * self.remarks.len() + size_of_val(&self.assumptions[..])
    }

    pub(crate) fn present(
        &self,
        compiler: &Compiler,
        world: &World,
        first_age: u32,
        output: v1::Output,
        cache: v1::CacheOutcome,
        budget: &OutputBudget,
    ) -> Result<v1::Instance> {
        let universe = compiler.universe();
        let mut instance = v1::Instance {
            id: self.id.to_string(),
            method_instance: self.key.method_instance.to_string(),
            cache: cache.into(),
            first_age,
            last_age: world.age(),
            ..Default::default()
        };
        budget.spend(instance.encoded_len())?;
        if matches!(output, v1::Output::Unspecified | v1::Output::Text) {
            instance.text = self.print(universe, world, budget)?;
        } else {
            let body = self.body.as_ref().filter(|_| output == v1::Output::Code);
            let mut terms = TermWriter::new(universe, world);
            let code = self.write(&mut terms, body).map_err(|error| Reason::Internal.because(error))?;
            let mut code = v1::Code { terms: terms.finish(), ..code };
            for (wire, assumption) in code.assumptions.iter_mut().zip(&self.assumptions) {
                wire.need = compiler.need(world, assumption.question).id.to_string();
            }
            instance.code = Some(counted(budget, code)?);
        }
        Ok(instance)
    }

    /// The caller fills in the terms.
    fn write(&self, terms: &mut TermWriter, body: Option<&Body>) -> Converted<v1::Code> {
        let mut static_parameters = Vec::new();
        for &parameter in &self.static_parameters {
            static_parameters.push(match parameter {
                StaticParameter::Known(value) => {
                    v1::StaticParameter { value: Some(terms.write(value)?), ..Default::default() }
                }
                StaticParameter::Within { lower, upper, always_defined } => {
                    let (lower, upper) = (terms.write(lower)?, terms.write(upper)?);
                    v1::StaticParameter { value: None, lower, upper, always_defined }
                }
            });
        }
        let remark = |&(Origin { site, statement }, ref message): &(_, String)| v1::Remark {
            site,
            statement,
            message: message.clone(),
        };
        Ok(v1::Code {
            instance: terms.write(self.instance)?,
            argument_types: terms.write_all(self.argument_types.iter().copied())?,
            static_parameters,
            return_type: terms.write(self.return_type)?,
            effects: self.effects.bits().into(),
            body: body.map(|body| terms.write_body(body)).transpose()?,
            remarks: self.remarks.iter().map(remark).collect(),
            assumptions: (self.assumptions.iter())
                .map(|&Assumption { question, answer }| {
                    Ok(v1::Assumption {
                        need: String::new(),
                        question: terms.write(question)?,
                        answer: answer.0.into(),
                    })
                })
                .collect::<Converted<_>>()?,
            terms: Vec::new(),
        })
    }

    fn read(universe: &Universe, world: &World, key: InstanceKey, code: v1::Code) -> Converted<Self> {
        let terms = TermList::read(universe, world, &code.terms)?;
        let static_parameter = |&v1::StaticParameter { value, lower, upper, always_defined }| match value {
            Some(value) => terms.get(value).map(StaticParameter::Known),
            None => Ok(StaticParameter::Within { lower: terms.get(lower)?, upper: terms.get(upper)?, always_defined }),
        };
        let remark = |v1::Remark { site, statement, message }| (Origin { site, statement }, message);
        // A digest of another length gives another id, and is refused for that.
        let assumption = |wire: &v1::Assumption| {
            let answer = Digest(wire.answer[..].try_into().unwrap_or_default());
            Ok(Assumption { question: terms.get(wire.question)?, answer })
        };
        let instance = Self {
            id: Digest::default(),
            key,
            instance: terms.get(code.instance)?,
            static_parameters: code.static_parameters.iter().map(static_parameter).collect::<Converted<_>>()?,
            argument_types: code.argument_types.iter().map(|&ty| terms.get(ty)).collect::<Converted<_>>()?,
            return_type: terms.get(code.return_type)?,
            effects: read_flags(code.effects)?,
            body: code.body.map(|body| terms.read_body(&body)).transpose()?.map(|source| source.body),
            remarks: code.remarks.into_iter().map(remark).collect(),
            assumptions: code.assumptions.iter().map(assumption).collect::<Converted<_>>()?,
        };
        Ok(instance.identified(universe))
    }

    /// `None` if it has no wire form, or one that could not be read back and so would pass for damage.
    pub(crate) fn pack(&self, universe: &Universe) -> Option<Packed> {
        let mut terms = TermWriter::portable(universe);
        let code = self.write(&mut terms, self.body.as_ref()).ok().filter(|_| terms.is_readable())?;
        Some(Packed::new(&v1::Code { terms: terms.finish(), ..code }.encode_to_vec()))
    }

    /// The instance must hold in `world`. What does not come back with its id is refused, so the store cannot change
    /// an answer.
    pub(crate) fn unpack(
        universe: &Universe,
        world: &World,
        key: InstanceKey,
        id: Digest,
        code: &Packed,
    ) -> Option<Self> {
        let code = v1::Code::decode(&*code.unpack().ok()?).ok()?;
        Self::read(universe, world, key, code).ok().filter(|instance| instance.id == id)
    }
}

#[derive(Message)]
struct StoredReads {
    #[prost(message, repeated, tag = 1)]
    terms: Vec<v1::Term>,
    #[prost(uint32, repeated, tag = 2)]
    questions: Vec<u32>,
    /// 32 bytes for each question.
    #[prost(bytes = "vec", tag = 3)]
    outcomes: Vec<u8>,
    /// The start of each question's digest, by which it is recognised even in a world that lacks some of the terms.
    #[prost(fixed64, repeated, tag = 4)]
    marks: Vec<u64>,
}

/// What an earlier compile learnt from each question.
pub(crate) struct Outcomes(FxHashMap<u64, Digest>);

impl Outcomes {
    pub(crate) fn unpack(reads: &Packed) -> Option<Self> {
        let stored = StoredReads::decode(&*reads.unpack().ok()?).ok()?;
        Some(Self(stored.marks.into_iter().zip(stored.outcomes.as_chunks().0.iter().copied().map(Digest)).collect()))
    }

    pub(crate) fn contradict(&self, universe: &Universe, read: Read) -> bool {
        self.0.get(&abridged(universe.digest(read.question))).is_some_and(|&outcome| outcome != read.outcome)
    }
}

/// The `Node::Instance` that stored code is for, if `world` has all that the code names.
pub(crate) fn instance_of(universe: &Universe, world: &World, code: &Packed) -> Option<Term> {
    let code = v1::Code::decode(&*code.unpack().ok()?).ok()?;
    TermList::read(universe, world, code.terms.get(..=code.instance as usize)?).ok()?.get(code.instance).ok()
}

pub(crate) fn pack_reads(universe: &Universe, reads: &[Read]) -> Converted<Packed> {
    let mut terms = TermWriter::portable(universe);
    let stored = StoredReads {
        questions: terms.write_all(reads.iter().map(|read| read.question))?,
        outcomes: reads.iter().flat_map(|read| read.outcome.0).collect(),
        marks: reads.iter().map(|read| abridged(universe.digest(read.question))).collect(),
        terms: terms.finish(),
    };
    Ok(Packed::new(&stored.encode_to_vec()))
}

/// `None` if the reads cannot hold in `world`, as when they name a type that it lacks.
pub(crate) fn unpack_reads(universe: &Universe, world: &World, reads: &Packed) -> Option<Vec<Read>> {
    let stored = StoredReads::decode(&*reads.unpack().ok()?).ok()?;
    let terms = TermList::read(universe, world, &stored.terms).ok()?;
    let outcomes = stored.outcomes.as_chunks().0;
    let read =
        |(index, &question)| Some(Read { question: terms.get(question).ok()?, outcome: Digest(*outcomes.get(index)?) });
    stored.questions.iter().enumerate().map(read).collect()
}
