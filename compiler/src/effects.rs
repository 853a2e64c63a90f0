//! What running some code may do. Each bit is a guarantee, so effects combine by `&`.

use inferry_ir::Flags;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Effects: u16 {
        const CONSISTENT = Flags::CONSISTENT.bits();
        const EFFECT_FREE = Flags::EFFECT_FREE.bits();
        const NOTHROW = Flags::NOTHROW.bits();
        const TERMINATES = Flags::TERMINATES.bits();
        const NO_UB = Flags::NO_UB.bits();
        /// Depends on and changes only its arguments and what it allocates.
        const LOCAL_MEMORY = Flags::LOCAL_MEMORY.bits();
        /// What is inferred of it does not rest on an answer of `return_type`, which native code may answer otherwise.
        const NO_RETURN_TYPE_CALL = Flags::NO_RETURN_TYPE_CALL.bits();
        /// Calls no primitive of the context, as far as inference can see.
        const NO_PRIMITIVE = 1 << 15;
    }
}

impl Effects {
    pub const TOTAL: Self = Self::all();
    /// Of code that inference did not look into.
    pub const UNKNOWN: Self = Self::NO_RETURN_TYPE_CALL.union(Self::NO_PRIMITIVE);
    pub const THROWS: Self = Self::TOTAL.difference(Self::NOTHROW);
    /// Reads or allocates mutable memory.
    pub const READS: Self = Self::TOTAL.difference(Self::CONSISTENT);
    pub const WRITES: Self = Self::READS.difference(Self::EFFECT_FREE);
    /// Reads something that neither the arguments nor the world determine.
    pub const OBSERVES: Self = Self::READS.difference(Self::LOCAL_MEMORY);

    pub fn nothrow_if(self, nothrow: bool) -> Self {
        if nothrow { self } else { self - Self::NOTHROW }
    }

    /// The guarantees among `flags`. A promise of local memory alone says nothing about hidden inputs, such as time.
    pub fn promised(flags: Flags) -> Self {
        let hidden = Self::LOCAL_MEMORY | Self::NO_PRIMITIVE | Self::NO_RETURN_TYPE_CALL;
        let promised = Self::from_bits_truncate(flags.bits()) - hidden;
        if promised.contains(Self::CONSISTENT | Self::EFFECT_FREE) { promised | Self::LOCAL_MEMORY } else { promised }
    }

    pub fn is_removable(self) -> bool {
        self.flags().contains(Flags::REMOVABLE)
    }

    /// Whether a call on constants is worth running. The interpreter refuses by itself what would be wrong to fold.
    pub fn is_foldable(self) -> bool {
        self.contains(Self::LOCAL_MEMORY | Self::TERMINATES)
    }

    /// As marks on output. A call that reaches a primitive must stay, so it is not marked effect free.
    pub fn flags(self) -> Flags {
        let hidden = if self.contains(Self::NO_PRIMITIVE) { Self::empty() } else { Self::EFFECT_FREE };
        Flags::from_bits_truncate((self - hidden - Self::UNKNOWN).bits())
    }
}
