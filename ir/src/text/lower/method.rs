//! A method's head and attributes.

use super::Lowering;
use crate::{
    ConstantPropagation, Flags, Method, MethodHead, Node, Term, Terms, TypeName,
    text::{
        attributes::{FLAGS, called_arguments, default_name},
        report::{Position, Result, fault},
        syntax::{Attribute, Expr, Form, Item, Statement},
    },
};

/// A method's arguments, the function first.
#[derive(Default)]
struct Arguments<'a> {
    names: Vec<(Position, Option<&'a str>)>,
    types: Terms,
    vararg: bool,
}

impl<'a> Lowering<'a> {
    pub(super) fn method(
        &mut self,
        item: &'a Item<'a>,
        head: &'a Expr<'a>,
        statements: &'a [Statement<'a>],
    ) -> Result<Method> {
        let table = item.attribute("overlay").map(|overlay| self.attribute_term(overlay)).transpose()?;
        let (call, parameters) = head.unquantified();
        let variables = self.declare_variables(parameters)?;
        let Arguments { names, types, vararg } = self.arguments(call)?;
        let tuple = self.make(Node::Data { name: TypeName::TUPLE, parameters: types }, call.position)?;
        let signature = self.quantify(&variables, tuple, call.position)?;
        let key = self.make(Node::Method { table, signature }, call.position)?;
        let source = match (item.attribute("bodiless"), statements) {
            (Some(_), []) => None,
            (Some(attribute), _) => return fault(attribute.position, "this method has a body"),
            (None, _) => Some(self.body(item.position, &names, statements)?),
        };
        self.variables.clear();
        let mut head = MethodHead {
            key,
            name: default_name(self.universe, signature),
            namespace: item.namespace,
            argument_count: names.len() as u32,
            vararg,
            flags: Flags::empty(),
            constant_propagation: ConstantPropagation::Heuristic,
            unspecialized: 0,
            unspecialized_inference: false,
            called: source.as_ref().map_or(0, |source| called_arguments(&source.body)),
            max_varargs: None,
            generated: false,
        };
        item.attributes.iter().try_for_each(|attribute| self.mark(&mut head, attribute))?;
        head.check(self.universe).map_err(|cause| cause.at(call.position))?;
        Ok(Method::new(head, self.locate(item.position), source))
    }

    fn arguments(&mut self, call: &'a Expr<'a>) -> Result<Arguments<'a>> {
        let Form::Call(callee, written) = &call.form else {
            return fault(call.position, "expected a name and arguments, such as `f(%x::Int64)`");
        };
        let mut arguments = Arguments::default();
        let ty = self.callee_type(callee)?;
        let name = match callee.form {
            Form::Typed(name, _) => name,
            _ if self.universe.supertype(ty) == Term::BUILTIN => {
                return fault(callee.position, "a builtin or intrinsic function cannot have methods");
            }
            _ => None,
        };
        arguments.names.push((callee.position, name.or(Some("%self"))));
        arguments.types.push(ty);
        for argument in written {
            if arguments.vararg {
                return fault(argument.position, "no argument can follow a vararg");
            }
            let (inner, splat) =
                if let Form::Splat(inner) = &argument.form { (&**inner, true) } else { (argument, false) };
            let (name, ty) = match &inner.form {
                Form::Value(name) => (Some(*name), None),
                Form::Typed(name, ty) => (*name, Some(&**ty)),
                _ => return fault(inner.position, "expected an argument, such as `%x` or `%x::Int64`"),
            };
            match ty {
                Some(Expr { form: Form::Tuple(tail), .. }) if splat => {
                    arguments.types.extend(tail.iter().map(|ty| self.element(ty)).collect::<Result<Terms>>()?);
                }
                _ if splat => arguments.types.push(self.universe.vararg(ty.map_or(Ok(Term::ANY), |ty| self.ty(ty))?)),
                _ => arguments.types.push(ty.map_or(Ok(Term::ANY), |ty| self.element(ty))?),
            }
            let last = arguments.types[arguments.types.len() - 1];
            arguments.vararg = splat || matches!(self.universe[last], Node::Vararg { .. });
            arguments.names.push((argument.position, name));
        }
        Ok(arguments)
    }

    fn attribute_term(&mut self, attribute: &'a Attribute<'a>) -> Result<Term> {
        match &attribute.arguments[..] {
            [argument] => self.term(argument),
            _ => attribute.takes(1),
        }
    }

    fn mark(&mut self, head: &mut MethodHead, attribute: &'a Attribute<'a>) -> Result<()> {
        let positions = || Ok(attribute.all_numbers(1, 32)?.iter().fold(0, |set, position| set | 1 << (position - 1)));
        match (attribute.name, &attribute.arguments[..]) {
            ("overlay", _) | ("bodiless", []) => {}
            ("aggressive_constprop", []) => head.constant_propagation = ConstantPropagation::Aggressive,
            ("no_constprop", []) => head.constant_propagation = ConstantPropagation::Never,
            ("nospecializeinfer", []) => head.unspecialized_inference = true,
            ("generated", []) => head.generated = true,
            ("nospecialize", [_, ..]) => head.unspecialized = positions()?,
            ("called", _) => head.called = positions()?,
            ("max_varargs", _) => head.max_varargs = Some(attribute.numbers::<1>(0, 255)?[0] as u8),
            ("name", _) => head.name = self.attribute_term(attribute)?,
            _ => head.flags |= attribute.flag()?,
        }
        Ok(())
    }
}

impl Attribute<'_> {
    pub(super) fn flag(&self) -> Result<Flags> {
        match FLAGS.iter().find(|(name, _)| *name == self.name) {
            Some(&(_, flag)) if self.arguments.is_empty() => Ok(flag),
            Some(_) => self.takes(0),
            None => self.misplaced(),
        }
    }
}
