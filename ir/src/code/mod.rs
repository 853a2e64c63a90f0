//! Function bodies. One form serves for input, which may use mutable slots, and for output, which is typed SSA.

mod body;
mod editor;
mod flow;

pub use body::Body;
pub use editor::{BlockSpan, Cursor, Editor, Nodes, Observer, Splice};
pub use flow::{Dominators, Flow};

use crate::{Place, Term};

crate::named_enum! {
    /// What an instruction does. Everything that it refers to, blocks included, is among its operands, which each
    /// variant lists. The order is part of the wire form: add to the end of the [portable](Op::PORTABLE) ones.
    Op {
        /// `callee, arguments...`
        Call = "call",
        /// `instance, callee, arguments...`: a call whose method is settled. `instance` is a constant `Node::Instance`.
        Invoke = "invoke",
        /// `type, fields...`
        New = "new",
        /// `type, tuple`: `New` with the fields in a tuple.
        SplatNew = "splatnew",
        /// `value`: reads a slot, global or static parameter now, or just names a value.
        Copy = "copy",
        /// `slot, value`
        Store = "store",
        /// `slot`: makes it undefined again.
        Clear = "clear",
        /// `slot`, `global` or `static parameter`
        IsDefined = "isdefined",
        /// `name, condition`: throws `UndefVarError` for the symbol unless the condition holds. A third operand,
        /// a symbol, says that the name is not a local variable but, say, a `static_parameter`.
        CheckDefined = "checkdefined",
        /// `(block, value)...`: the value for the predecessor that ran. The phis at the top of a block are evaluated
        /// in parallel. A predecessor that is not listed leaves the phi undefined.
        Phi = "phi",
        /// `value`: the same value, known to have the instruction's type.
        Pi = "pi",
        /// `upsilons...`: at the top of a handler, the value of whichever of these ran last.
        PhiC = "phic",
        /// `value`, or none for an undefined one: sets the `PhiC` that lists this instruction.
        Upsilon = "upsilon",
        /// `enters...`: leaves these exception regions, innermost first.
        Leave = "leave",
        /// `enter`: ends the handling of that region's exception.
        PopException = "popexception",
        /// No operands: the exception being handled.
        Caught = "caught",
        /// No operands: whether bounds are to be checked here.
        BoundsCheck = "boundscheck",
        /// `head, operands...`: a front end's own instruction, named by a symbol. Its constant operands are a
        /// template: they may hold `Node::Bound` variables, which stand for the method's static parameters.
        Opaque = "opaque",
        /// `block`
        Goto = "goto",
        /// `condition, then, else`: throws if the condition is not a `Bool`.
        Branch = "branch",
        /// `body, handler`, then perhaps a `scope`: goes to `body` inside a new exception region.
        Enter = "enter",
        /// `value`
        Return = "return",
        /// No operands.
        Unreachable = "unreachable",
        /// `function`: the function itself, which is thin: it has no captures and is not counted.
        FunctionRef = "function_ref",
        /// `function, captures...`: a closure with a count of one, which takes over a reference to each operand.
        /// Calling it calls the function on the call's arguments and then the captures.
        PartialApply = "partial_apply",
        /// `function`: a closure with no captures.
        ThinToThick = "thin_to_thick",
        /// `type`: an empty box for a value of that type, with a count of one.
        AllocBox = "alloc_box",
        /// `box`: what the box holds. No count changes.
        LoadBox = "load_box",
        /// `box, value`: the box takes over a reference to the value, and forgets what it held without releasing it.
        StoreBox = "store_box",
        /// `value`: adds one to the count of a box or closure, or of each in a tuple. Other values have no count.
        Retain = "retain",
        /// `value`: undoes a `Retain`. A box or closure whose count reaches zero is freed, and releases what it holds.
        Release = "release",
        /// `value, operands...`: the same closure under another type, or the address inside a box.
        View = "view",
        /// `value`: a remark on a value, such as the end of its scope, which may go when the value does.
        Note = "note",
        /// `instruction`: one of the several results of the instruction that these follow, in order.
        Part = "part",
        /// Any values and blocks: a front end's own terminator.
        Jump = "jump",
    }
}

impl Op {
    /// The ops of the text and wire forms. The rest are for front ends with types of their own, such as SIL, whose
    /// bodies are never inferred or interpreted.
    pub const PORTABLE: &[Self] = Self::ALL.split_at(Self::View as usize).0;

    /// Whether the instruction makes, reads or counts a closure or a box.
    #[inline]
    pub const fn is_ownership(self) -> bool {
        Self::FunctionRef as u8 <= self as u8 && self as u8 <= Self::Release as u8
    }

    /// Whether the instruction ends a block. Every block has exactly one such, as its last.
    pub const fn is_terminator(self) -> bool {
        matches!(self, Self::Goto | Self::Branch | Self::Enter | Self::Return | Self::Unreachable | Self::Jump)
    }
}

/// All indices count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The result of the instruction at this index.
    Result(u32),
    /// Argument 0 is the function itself. A vararg method's last argument is the tuple of the rest.
    Argument(u32),
    Constant(Term),
    /// A mutable variable. Reading it while it is undefined throws.
    Slot(u32),
    /// A `Node::Global`, read when the instruction runs.
    Global(Term),
    /// A static parameter of the method, outermost `Where` first. Reading it throws if the call did not bind it.
    Static(u32),
    Block(u32),
}

impl Operand {
    /// Stands for a value that was never computed. It exists only in an [`Editor`].
    pub const UNDEFINED: Self = Self::Constant(Term::UNDEFINED);
}

bitflags::bitflags! {
    /// Marks on an instruction or method. In input the effects are promises; in output they are findings.
    /// The values are part of the wire form.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        /// Identical arguments give an identical result, or the same failure to return.
        const CONSISTENT = 1;
        /// Changes nothing that can be seen from outside.
        const EFFECT_FREE = 1 << 1;
        const NOTHROW = 1 << 2;
        const TERMINATES = 1 << 3;
        /// Has no undefined behaviour.
        const NO_UB = 1 << 4;
        /// Touches no mutable memory that its caller could reach, other than through its arguments.
        const LOCAL_MEMORY = 1 << 5;
        /// The loops here end, though callees may not.
        const TERMINATES_LOCALLY = 1 << 6;
        /// Never calls `return_type`, or may be folded though it does.
        const NO_RETURN_TYPE_CALL = 1 << 7;
        /// On a call: the callee's bounds checks go if it is inlined. On a method: it passes that on to its calls.
        const INBOUNDS = 1 << 8;
        const INLINE = 1 << 9;
        const NOINLINE = 1 << 10;
        /// Must be inlined.
        const TRANSPARENT = 1 << 11;
        /// On an overlay method: it gives what the method that it hides gives.
        const CONSISTENT_OVERLAY = 1 << 12;
        /// On a closure: a call consumes neither it nor its captures. Otherwise it consumes both.
        const GUARANTEED = 1 << 13;
        /// On a method: it has a foreign calling convention, so it is never inlined.
        const FOREIGN = 1 << 14;
        /// On a method: its real signature could not be expressed, and lies within the one given. A call that may
        /// reach it is left to dispatch.
        const APPROXIMATE = 1 << 15;
    }
}

impl Flags {
    /// What an instruction needs in order to go when its result is unused.
    pub const REMOVABLE: Self = Self::EFFECT_FREE.union(Self::NOTHROW).union(Self::TERMINATES);
    /// The effects of an instruction that only names a value.
    pub const TOTAL: Self = Self::REMOVABLE.union(Self::CONSISTENT).union(Self::NO_UB).union(Self::LOCAL_MEMORY);
}

/// Where an instruction came from. It holds no file or line, so moving source changes no code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// 0 for the body's own method, otherwise 1 + an index into [`Body::sites`].
    pub site: u32,
    /// The front end's number for the statement in that method, from 1. 0 is no statement in particular.
    pub statement: u32,
}

impl Origin {
    fn site_in(self, sites: &[Site]) -> Option<Site> {
        self.site.checked_sub(1).map(|site| sites[site as usize])
    }

    /// The statement, in a body that has these sites and belongs to the method `own`.
    pub fn place(self, sites: &[Site], own: Term) -> Place {
        Place { method: self.site_in(sites).map_or(own, |site| site.callee), statement: self.statement }
    }

    /// That, and then each call that it was inlined through. The last is a statement of `own`.
    pub fn places(self, sites: &[Site], own: Term) -> Vec<Place> {
        let origins = std::iter::successors(Some(self), |origin| Some(origin.site_in(sites)?.call));
        origins.map(|origin| origin.place(sites, own)).collect()
    }
}

/// A call that was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// Where the call was. Its site comes before this one.
    pub call: Origin,
    /// The callee: a `Node::Method`, or a `Node::Instance` if its body was generated.
    pub callee: Term,
}

/// An instruction without its operands, which the [`Body`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: Op,
    pub flags: Flags,
    /// The type of the result; `Any` where it was not inferred or there is no result. A front end with types of its
    /// own keeps the instruction's template here, as a symbol that passes carry along without reading.
    pub ty: Term,
    pub origin: Origin,
}

impl Instruction {
    pub fn new(op: Op, origin: Origin) -> Self {
        Self { op, flags: Flags::empty(), ty: Term::ANY, origin }
    }
}
