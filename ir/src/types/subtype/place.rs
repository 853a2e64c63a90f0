//! Where in a question a step of the search is, and which case of the question it belongs to.

use std::cell::Cell;

/// Identifies a covariant position of a question's left side by a hash of the path to it.
type Site = u64;

/// Restricts a question to one member of the union at a site.
pub(super) struct Case<'a> {
    pub site: Site,
    pub member: usize,
    pub others: Option<&'a Case<'a>>,
}

/// One attempt at a question.
#[derive(Default)]
pub(super) struct Attempt<'a> {
    pub case: Option<&'a Case<'a>>,
    /// The last union that was taken whole although its members could have made different choices, with its size.
    pub undivided: Cell<Option<(Site, usize)>>,
}

/// How the step in hand bears on the calls that the left side covers. Only static parameters depend on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    EveryCall,
    /// The members of a union on the left must all agree, so this is as good as every call until a choice is made.
    EachMember,
    SomeCalls,
}

/// Where in a question a step is.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub attempt: &'a Attempt<'a>,
    pub site: Site,
    /// How many invariant positions lie around it.
    pub depth: u32,
    /// How many variables' bounds led here. Bounds that mention each other could lead on for ever.
    pub hops: u8,
    pub reach: Reach,
    /// Whether the right side has made a choice that different members of a union on the left could make differently.
    pub chosen: bool,
    pub in_tuple: bool,
    /// Whether it checks a variable's bound, and has not gone into an invariant position of that bound.
    pub in_bound: bool,
}

impl<'a> Place<'a> {
    pub fn top(attempt: &'a Attempt<'a>) -> Self {
        let reach = Reach::EveryCall;
        Self { attempt, site: 0, depth: 0, hops: 0, reach, chosen: false, in_tuple: false, in_bound: false }
    }

    pub fn child(self, index: usize) -> Self {
        Self { site: (self.site.rotate_left(29) ^ (index as Site + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15), ..self }
    }

    pub fn deeper(self) -> Self {
        Self { depth: self.depth + 1, in_tuple: false, in_bound: false, ..self }
    }

    pub fn reaching(self, reach: Reach) -> Self {
        Self { reach: self.reach.max(reach), ..self }
    }

    /// The member of the union here that the question is restricted to.
    pub fn member(self) -> Option<usize> {
        let mut cases = std::iter::successors(self.attempt.case, |case| case.others);
        cases.find(|case| case.site == self.site).map(|case| case.member)
    }
}
