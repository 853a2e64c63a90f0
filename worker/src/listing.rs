//! Prints a code instance, with the files and lines that its methods have in the world where it is wanted.

use std::fmt::Write;

use inferry_compiler::{Place, World};
use inferry_ir::{Listing, Location, Origin, OutputBudget, OutputError, Site, Term, Universe, abridge};

use crate::code::CodeInstance;

/// A statement's comment names at most this many of the calls that it was inlined through, outermost first.
const NAMED_CALLS: usize = 8;

impl CodeInstance {
    pub(crate) fn print(
        &self,
        universe: &Universe,
        world: &World,
        budget: &OutputBudget,
    ) -> Result<String, OutputError> {
        let sites = self.body.as_ref().map_or(&[][..], |body| &body.sites);
        let locate = |method: Term, statement: u32| {
            let Location { file, line, .. } = world.locate(universe, Place { method, statement });
            // A line break in a path would end the comment.
            format!("{}:{line}", abridge(&file).replace(char::is_control, " "))
        };
        // For each site, the way to it from this method's own statement, and how many calls that is.
        let mut trails = Vec::<(String, usize)>::with_capacity(sites.len());
        let mut size = 0;
        for &Site { call, callee } in sites {
            let outer = call.site.checked_sub(1).map(|site| trails[site as usize].clone());
            let (mut trail, depth) = outer.unwrap_or_else(|| (locate(self.instance, call.statement), 0));
            let name = world.method(callee).and_then(|method| universe.as_symbol(method.head.name)).unwrap_or("?");
            if depth <= NAMED_CALLS {
                _ = write!(
                    trail,
                    " > {}",
                    if depth < NAMED_CALLS { abridge(name) } else { "...".to_owned() }.escape_debug()
                );
            }
            size += trail.len();
            budget.check(size)?;
            trails.push((trail, depth + 1));
        }
        let comment = |Origin { site, statement }| match site.checked_sub(1).map(|site| site as usize) {
            None if statement == 0 => String::new(),
            None => locate(self.instance, statement),
            Some(site) => format!("{} at {}", trails[site].0, locate(sites[site].callee, statement)),
        };
        let &Self { instance, return_type, effects, ref argument_types, ref body, .. } = self;
        let listing = Listing { instance, argument_types, return_type, effects, body: body.as_ref() };
        let mut text = listing.print_within(universe, &comment, budget)?;
        for (origin, message) in &self.remarks {
            let line = format!("# {}: {message}\n", comment(*origin));
            budget.spend(line.len())?;
            text += &line;
        }
        Ok(text)
    }
}
