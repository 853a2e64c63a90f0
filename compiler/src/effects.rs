//! What running some code may do. Each bit is a guarantee, so effects combine by `&`.

use inferry_ir::Flags;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Effects: u32 {
        const CONSISTENT = Flags::CONSISTENT.bits() as u32;
        const EFFECT_FREE = Flags::EFFECT_FREE.bits() as u32;
        const NOTHROW = Flags::NOTHROW.bits() as u32;
        const TERMINATES = Flags::TERMINATES.bits() as u32;
        const NO_UB = Flags::NO_UB.bits() as u32;
        /// Depends on and changes only its arguments and what it allocates.
        const LOCAL_MEMORY = Flags::LOCAL_MEMORY.bits() as u32;
        /// What is inferred of it does not rest on an answer of `return_type`, which native code may answer otherwise.
        const NO_RETURN_TYPE_CALL = Flags::NO_RETURN_TYPE_CALL.bits() as u32;
        /// Calls no primitive of the context, as far as inference can see.
        const NO_PRIMITIVE = 1 << 16;
        /// What is inferred of it rests on no overlay method and no rule, so it also holds of native code.
        const HOLDS_NATIVELY = 1 << 17;
        /// Qualifies `LOCAL_MEMORY`: no mutable object has come out of a folded call, a call that is only promised to
        /// be pure, or an exception. Such an object may be shared, so a write to it can be seen from outside.
        const NO_SHARED_OBJECT = 1 << 18;
    }
}

impl Effects {
    pub const TOTAL: Self = Self::all();
    /// Of code that inference did not look into.
    pub const UNKNOWN: Self =
        Self::NO_RETURN_TYPE_CALL.union(Self::NO_PRIMITIVE).union(Self::HOLDS_NATIVELY).union(Self::NO_SHARED_OBJECT);
    pub const THROWS: Self = Self::TOTAL.difference(Self::NOTHROW);
    /// Reads or allocates mutable memory.
    pub const READS: Self = Self::TOTAL.difference(Self::CONSISTENT);
    pub const WRITES: Self = Self::READS.difference(Self::EFFECT_FREE);
    /// Reads something that neither the arguments nor the world determine.
    pub const OBSERVES: Self = Self::READS.difference(Self::LOCAL_MEMORY);

    pub fn nothrow_if(self, nothrow: bool) -> Self {
        if nothrow { self } else { self - Self::NOTHROW }
    }

    /// The effects that `flags` state as findings.
    pub fn of_flags(flags: Flags) -> Self {
        Self::from_bits_truncate(flags.bits().into()) | Self::UNKNOWN
    }

    /// The guarantees among `flags`. A promise of local memory alone says nothing about hidden inputs, such as time.
    pub fn promised(flags: Flags) -> Self {
        let promised = Self::of_flags(flags) - Self::LOCAL_MEMORY - Self::UNKNOWN;
        if promised.contains(Self::CONSISTENT | Self::EFFECT_FREE) { promised | Self::LOCAL_MEMORY } else { promised }
    }

    pub fn is_removable(self) -> bool {
        self.flags().contains(Flags::REMOVABLE)
    }

    /// Whether a call on constants is worth running. The interpreter refuses by itself what would be wrong to fold.
    pub fn is_foldable(self) -> bool {
        self.contains(Self::LOCAL_MEMORY | Self::TERMINATES)
    }

    /// Whether all that it may write is reachable from its arguments or was allocated by it.
    pub fn writes_only_locally(self) -> bool {
        self.contains(Self::LOCAL_MEMORY | Self::NO_SHARED_OBJECT)
    }

    /// As marks on output. A call that reaches a primitive must stay, so it is not marked effect free.
    pub fn flags(self) -> Flags {
        let mut shown = self - Self::UNKNOWN;
        shown.set(Self::EFFECT_FREE, self.contains(Self::EFFECT_FREE | Self::NO_PRIMITIVE));
        shown.set(Self::LOCAL_MEMORY, self.writes_only_locally());
        Flags::from_bits_truncate(shown.bits() as u16)
    }
}
