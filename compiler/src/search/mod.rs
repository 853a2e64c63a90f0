//! Finds patterns and conditions in an instance's code, and in all that it reaches through calls whose method is
//! settled. Each instance is looked at once, so the time is linear in the code.

mod conditions;

use std::sync::atomic::Ordering;

use inferry_ir::{
    Body, Flow, Location, Matcher, Op, Operand, Origin, Pattern, Term, abridge, print_instruction, print_operand,
};
use rustc_hash::{FxHashMap, FxHashSet};

use conditions::{Callee, Statement};
pub use conditions::{Condition, is_abstract};

use crate::{Compiled, Compiler, Error, Goal, Job, MethodInstance, Place, Statistics, World};

/// Of a longer chain of calls, only the ends are given.
const LONGEST_CHAIN: usize = 64;

/// A recursion whose signatures grow is followed through this many instances of a method.
const GROWING_INSTANCES: u32 = 4;

pub enum Test {
    Pattern(Pattern),
    Condition(Condition),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Instance,
    All,
}

pub struct Search<'a> {
    pub tests: &'a [Test],
    pub reach: Reach,
    /// Whether to look at paths that can only throw.
    pub throwing: bool,
    /// Hits past this many are only counted.
    pub most_hits: usize,
}

#[derive(Default)]
pub struct Scan {
    pub hits: Vec<Hit>,
    pub hit_count: u64,
    pub instances: u64,
    pub instructions: u64,
}

pub struct Hit {
    /// The position of the test.
    pub test: usize,
    pub message: String,
    pub instruction: String,
    /// Each hole's name, value and type.
    pub bindings: Vec<[String; 3]>,
    /// The calls that lead to it, inlined or not, from the first instance's own. The last is the hit itself.
    pub chain: Vec<Frame>,
}

impl Hit {
    fn size(&self) -> usize {
        let texts = [&self.message, &self.instruction].into_iter().chain(self.bindings.iter().flatten());
        texts.chain(self.chain.iter().map(|frame| &frame.function)).map(|text| size_of::<Frame>() + text.len()).sum()
    }
}

#[derive(Clone)]
pub struct Frame {
    /// The instance, or for an inlined call the method's name.
    pub function: String,
    pub location: Location,
}

struct Reached {
    wanted: MethodInstance,
    /// The position of the first instance to call it, and the places of that call, outermost first.
    caller: Option<(usize, Vec<Place>)>,
    /// The position of the deepest caller that a chain which is cut short starts with, and the number of callers.
    head: (usize, usize),
    /// Whether it is called only on the way to an exception, where nothing is wanted but a call with no method.
    doomed: bool,
}

struct Scanner<'a> {
    compiler: &'a Compiler,
    job: &'a Job<'a>,
    search: &'a Search<'a>,
    queue: Vec<Reached>,
    seen: FxHashSet<(Term, Term, bool)>,
    /// For each method, how many of its instances have outgrown its first, which is also kept.
    growth: FxHashMap<Term, (u32, Term)>,
    scan: Scan,
    /// Roughly what the hits hold.
    bytes: u64,
}

impl Compiler {
    /// Goes on past an instance that has needs, so that one round collects as many as it can.
    pub fn search(
        &self,
        job: &Job,
        roots: &[MethodInstance],
        search: &Search,
        statistics: &mut Statistics,
    ) -> Result<Scan, Error> {
        let (queue, seen, growth, scan) = Default::default();
        let mut scanner = Scanner { compiler: self, job, search, queue, seen, growth, scan, bytes: 0 };
        roots.iter().for_each(|root| scanner.reach(root.clone(), None, false));
        let (mut at, mut needs) = (0, Vec::new());
        while let Some(reached) = scanner.queue.get(at) {
            match self.compile(job, &reached.wanted, Goal::Code, statistics) {
                Ok(compiled) => scanner.visit(at, &compiled)?,
                Err(Error::Needs(more)) => needs.extend(more),
                Err(Error::NoBody { .. }) if reached.caller.is_some() => {}
                Err(error) => return Err(error),
            }
            at += 1;
        }
        needs.sort_unstable_by_key(|need| need.id);
        needs.dedup();
        if needs.is_empty() { Ok(scanner.scan) } else { Err(Error::Needs(needs)) }
    }

    /// For each of the first `limit` instructions of a result's code, whether the condition holds for it.
    pub fn condition_holds(&self, job: &Job, compiled: &Compiled, condition: Condition, limit: usize) -> Vec<bool> {
        let Some(body) = &compiled.body else { return Vec::new() };
        let matcher = &Matcher::typed(&self.universe, body, &compiled.argument_types);
        let holds = |index| Statement { compiler: self, job, body, matcher, index }.test(condition).is_some();
        (0..body.instructions().len().min(limit) as u32).map(holds).collect()
    }

    /// The function and line of each call that a statement was inlined through, and then its own.
    pub fn frames(&self, world: &World, wanted: &MethodInstance, body: &Body, origin: Origin) -> Vec<Frame> {
        self.frames_at(world, wanted, &places(wanted, body, origin))
    }

    fn frames_at(&self, world: &World, wanted: &MethodInstance, places: &[Place]) -> Vec<Frame> {
        let name = |place: &Place| self.universe.as_symbol(world.method(place.method)?.head.name).map(abridge);
        let frame = |(depth, place): (usize, &Place)| Frame {
            function: if depth == 0 { self.call_name(wanted.signature) } else { name(place).unwrap_or_default() },
            location: world.locate(&self.universe, *place),
        };
        places.iter().enumerate().map(frame).collect()
    }
}

impl Scanner<'_> {
    fn reach(&mut self, wanted: MethodInstance, caller: Option<(usize, Vec<Place>)>, doomed: bool) {
        let (method, signature, lattice) = (wanted.method.head.key, wanted.signature, &self.compiler.lattice);
        if self.seen.contains(&(method, signature, false)) || !self.seen.insert((method, signature, doomed)) {
            return;
        }
        let (outgrown, first) = self.growth.entry(method).or_insert((0, signature));
        *outgrown += u32::from(lattice.grows(signature, *first));
        if *outgrown > GROWING_INSTANCES {
            let callers = std::iter::successors(caller.as_ref(), |(at, _)| self.queue[*at].caller.as_ref());
            let callers = callers.take(LONGEST_CHAIN).map(|(at, _)| &self.queue[*at].wanted);
            let smaller = callers.filter(|it| it.method.head.key == method && lattice.grows(signature, it.signature));
            if smaller.count() >= GROWING_INSTANCES as usize {
                return;
            }
        }
        let (top, depth) =
            caller.as_ref().map_or((0, 0), |(at, _)| (self.queue[*at].head.0, self.queue[*at].head.1 + 1));
        let head = (if depth <= LONGEST_CHAIN / 2 { self.queue.len() } else { top }, depth);
        self.queue.push(Reached { wanted, caller, head, doomed });
    }

    fn visit(&mut self, at: usize, compiled: &Compiled) -> Result<(), Error> {
        let Self { compiler, job, search, .. } = *self;
        let (Some(body), universe) = (&compiled.body, &*compiler.universe) else { return Ok(()) };
        self.scan.instances += 1;
        self.scan.instructions += body.instructions().len() as u64;
        let mut matcher = Matcher::typed(universe, body, &compiled.argument_types);
        let is_used: FxHashSet<_> = body.all_operands().iter().filter(|it| matches!(it, Operand::Result(_))).collect();
        let (throws, mut reported) = (only_throws(body), FxHashSet::default());
        let wants_no_method = search.tests.iter().any(|test| matches!(test, Test::Condition(Condition::NoMethod)));
        for (block, index) in (0..body.block_count()).flat_map(|block| body.block(block).map(move |at| (block, at))) {
            let doomed = !search.throwing && (self.queue[at].doomed || throws[block as usize]);
            let instruction = body.instruction(index);
            for (position, test) in search.tests.iter().enumerate() {
                self.check_limits()?;
                let (message, bindings) = match *test {
                    Test::Condition(condition) if !doomed || condition == Condition::NoMethod => {
                        let is_entry = self.queue[at].caller.is_none();
                        let message = match (condition, instruction.op) {
                            (Condition::AbstractResult, Op::Return) => {
                                let is_vague = is_entry && is_abstract(universe, compiled.return_type);
                                let ty = || universe.display(compiled.return_type);
                                is_vague.then(|| format!("the result is a `{:.200}`, which is not concrete", ty()))
                            }
                            (Condition::AbstractResult, _) if !is_used.contains(&Operand::Result(index)) => None,
                            _ => Statement { compiler, job, body, matcher: &matcher, index }.test(condition),
                        };
                        // Splitting a union makes several instructions of one statement.
                        let is_new =
                            |message: &String| reported.insert((position, instruction.origin, message.clone()));
                        let Some(message) = message.filter(is_new) else { continue };
                        (message, Vec::new())
                    }
                    Test::Pattern(ref pattern) if !doomed => {
                        let Some(found) = matcher.at(pattern, index) else { continue };
                        let bindings = pattern.holes().iter().zip(found.bindings).filter(|_| self.has_room());
                        let bindings = bindings.map(|(hole, value)| {
                            [
                                abridge(&hole.name),
                                print_operand(universe, value.operand),
                                universe.display(value.ty).to_string(),
                            ]
                        });
                        (String::new(), bindings.collect())
                    }
                    _ => continue,
                };
                self.scan.hit_count += 1;
                if self.has_room() {
                    let chain = self.chain(at, &places(&self.queue[at].wanted, body, instruction.origin));
                    let instruction = print_instruction(universe, index, *instruction, body.operands(index));
                    let hit = Hit { test: position, message, instruction, bindings, chain };
                    self.bytes += hit.size() as u64;
                    self.scan.hits.push(hit);
                }
            }
            // A call with no method always throws, so it is looked for in what throws.
            let may_follow = !doomed || wants_no_method && instruction.ty == Term::BOTTOM;
            if search.reach == Reach::All && instruction.op == Op::Invoke && may_follow {
                let statement = Statement { compiler, job, body, matcher: &matcher, index };
                let is_primitive =
                    matches!(statement.callee(), Some(Callee::Static(call)) if statement.is_primitive(call));
                let invoked = statement.invoked().filter(|_| !is_primitive);
                if let Some(Ok(wanted)) =
                    invoked.map(|(method, call)| compiler.method_instance(job.world, method, call))
                {
                    self.reach(wanted, Some((at, places(&self.queue[at].wanted, body, instruction.origin))), doomed);
                }
            }
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<(), Error> {
        let limit = self.compiler.limits.bytes;
        if self.job.cancelled.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else if self.bytes > limit / 2 {
            Err(Error::TooMuchMemory { limit })
        } else {
            Ok(())
        }
    }

    fn has_room(&self) -> bool {
        self.scan.hits.len() < self.search.most_hits
    }

    fn chain(&self, at: usize, own: &[Place]) -> Vec<Frame> {
        let callers = |from: usize| {
            std::iter::successors(self.queue[from].caller.as_ref(), |(at, _)| self.queue[*at].caller.as_ref())
        };
        let (top, depth) = self.queue[at].head;
        let near = callers(at).take(depth.saturating_sub(LONGEST_CHAIN / 2).min(LONGEST_CHAIN / 2));
        let calls: Vec<_> = near.chain(callers(top)).map(|(at, places)| (*at, &places[..])).collect();
        let frames = |(at, places): (usize, _)| self.compiler.frames_at(self.job.world, &self.queue[at].wanted, places);
        calls.into_iter().rev().chain([(at, own)]).flat_map(frames).collect()
    }
}

/// Outermost first.
fn places(wanted: &MethodInstance, body: &Body, origin: Origin) -> Vec<Place> {
    let mut places = origin.places(&body.sites, wanted.method.head.key);
    places.reverse();
    places
}

/// For each block, whether it can only throw. Code that never returns, such as a server's loop, is not all of that kind.
fn only_throws(body: &Body) -> Vec<bool> {
    let (flow, blocks) = (Flow::of(body), 0..body.block_count());
    let ends_with = |op| blocks.clone().filter(move |&it| body.instruction(body.block(it).end - 1).op == op);
    let mut pending: Vec<u32> = ends_with(Op::Return).collect();
    if pending.is_empty() {
        pending.extend(blocks.clone().filter(|&block| body.successors(block).any(|target| target <= block)));
    }
    let mut throws = vec![true; blocks.len()];
    while let Some(block) = pending.pop() {
        if std::mem::take(&mut throws[block as usize]) {
            pending.extend(flow.predecessors(block));
        }
    }
    throws
}
