//! How Julia names types and orders a union's members. A program can see both, through `===` and reflection.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use crate::{Node, Term, Terms, Universe, recurse};

/// More members of one name than this are taken to be tied, which spares comparing each pair.
const MOST_COMPARED: usize = 8;

impl Universe {
    /// The text of a symbol, unless Julia made the name up: those differ between processes.
    pub(crate) fn stable_name(&self, name: Term) -> Option<&str> {
        self.as_symbol(name).filter(|text| {
            let rest = text.strip_prefix('#').unwrap_or(text);
            !rest.contains('#') && !rest.starts_with(|first: char| first.is_ascii_digit())
        })
    }

    /// The module that a namespace stands for. A qualifier only tells apart things with one path, such as a struct and
    /// its redefinition, and stands for its parent.
    pub(crate) fn unqualified(&self, namespace: Term) -> Option<Term> {
        let Node::Namespace { parent, name } = self[namespace] else { return None };
        let label = self.as_symbol(name)?;
        if label.starts_with("#generation ") || label.starts_with("#unbound ") { parent } else { Some(namespace) }
    }

    /// Julia's order of two members of one kind: by the names of their modules, their own names, and then their first
    /// three parameters. It is `Equal` for a tie, and absent if it is not known.
    pub(crate) fn name_order(&self, a: Term, b: Term) -> Option<Ordering> {
        let parts = |ty: Term| {
            let Node::Data { name, ref parameters } = self[self.unwrapped(ty)] else { return None };
            let head = self.head(name);
            let Node::Namespace { name: module, .. } = self[self.unqualified(head.namespace)?] else { return None };
            Some(((self.stable_name(module)?, self.stable_name(head.name)?, parameters.len()), parameters))
        };
        let ((a_key, a_parameters), (b_key, b_parameters)) = (parts(a)?, parts(b)?);
        let mut order = a_key.cmp(&b_key);
        for (&a, &b) in a_parameters.iter().zip(b_parameters).take(3) {
            let kinds = (self.type_of(a), self.type_of(b));
            if order.is_eq() && a != b && kinds.0 == kinds.1 && matches!(kinds.0, Term::DATA_TYPE | Term::UNION_ALL) {
                order = recurse(|| self.name_order(a, b))?;
            }
        }
        Some(order)
    }

    /// Gives the places of each group of tied `members` to those same members, in the order that `written` has them.
    /// Julia puts plain data before a member with a variable, and that order stays when the variable gets a value.
    /// `is_bits` tells which members are plain data, if their order has not been settled so already.
    pub(super) fn with_ties_as_written(
        &self,
        mut members: Terms,
        written: &[Term],
        is_bits: impl Fn(Term) -> bool,
    ) -> Terms {
        let name = |member: Term| self.name_of(member).map(|name| self.head(name).name);
        let repeats = |at: usize| members[..at].iter().any(|&earlier| name(earlier) == name(members[at]));
        if members.len() <= MOST_COMPARED && !(1..members.len()).any(repeats) {
            return members;
        }
        let mut places = FxHashMap::<_, Vec<usize>>::default();
        members.iter().enumerate().for_each(|(at, &member)| places.entry(name(member)).or_default().push(at));
        let mut positions = FxHashMap::default();
        for (position, &member) in written.iter().flat_map(|ty| self.members(ty)).enumerate() {
            positions.entry(member).or_insert(position);
        }
        for places in places.values() {
            let mut group: Terms = places.iter().map(|&at| members[at]).collect();
            let is_tied =
                |at: usize| group[..at].iter().any(|&it| self.name_order(it, group[at]).is_none_or(Ordering::is_eq));
            if group.len() > MOST_COMPARED || (1..group.len()).any(is_tied) {
                let has_variable = group.iter().any(|&member| !self.is_closed(member));
                group.sort_by_key(|&member| (has_variable && !is_bits(member), positions[&member]));
                places.iter().zip(group).for_each(|(&at, member)| members[at] = member);
            }
        }
        members
    }
}
