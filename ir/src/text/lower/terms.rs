//! Expressions as terms: types, constants and signatures.

use super::{Lowering, names::Source};
use crate::{
    Digest, Intrinsic, MAX_NESTING, Node, Stage, Term, Terms, TypeName, Variable,
    text::{
        report::{Position, Result, fault},
        syntax::{Expr, Form, Number, Parameter},
    },
};

/// Simplifying a union compares each pair of its members.
const MAX_UNION_MEMBERS: usize = 1024;

impl<'a> Lowering<'a> {
    pub(super) fn make(&self, node: Node, position: Position) -> Result<Term> {
        self.universe.intern_checked(node, self.stage).map_err(|cause| cause.at(position))
    }

    pub(super) fn term(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        crate::recurse(|| self.evaluate(expr))
    }

    /// A term that can be the value of a global.
    pub(in crate::text) fn constant(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        let value = self.term(expr)?;
        if value == Term::UNDEFINED { fault(expr.position, "a constant needs a value") } else { Ok(value) }
    }

    fn terms(&mut self, exprs: &'a [Expr<'a>]) -> Result<Terms> {
        exprs.iter().map(|expr| self.term(expr)).collect()
    }

    pub(super) fn ty(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        match self.term(expr)? {
            ty if self.universe.is_type_or_variable(ty) => Ok(ty),
            other => fault(expr.position, format!("expected a type, found `{}`", self.universe.display(other))),
        }
    }

    pub(super) fn type_or(&mut self, expr: &'a Option<Expr<'a>>, default: Term) -> Result<Term> {
        expr.as_ref().map_or(Ok(default), |expr| self.ty(expr))
    }

    fn evaluate(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        let (universe, position) = (self.universe, expr.position);
        match &expr.form {
            &Form::Literal(term) => Ok(term),
            &Form::Number(number) => self.number(number, None, position),
            Form::Name(name) if let Some(index) = self.variables.iter().rev().position(|it| it == name) => {
                Ok(universe.intern(Node::Bound(index as u32)))
            }
            Form::Name(_) | Form::Dot(..) => self.value_of(self.resolve(expr)?.1, position),
            Form::Call(ty, fields) => self.construct(ty, fields),
            Form::Apply(head, parameters) => self.apply(head, parameters),
            Form::Tuple(elements) => {
                let fields = self.terms(elements)?;
                let ty = universe.tuple_type(&fields.iter().map(|&field| universe.type_of(field)).collect::<Terms>());
                self.make(Node::Struct { ty, fields }, position)
            }
            Form::Where(..) => self.under_where(expr, Self::ty),
            Form::TypeOf(value) => Ok(universe.type_of(self.term(value)?)),
            Form::Union(members) => {
                let union = self.terms(members).and_then(|members| self.make(Node::Union(members), position))?;
                match universe.members(&union) {
                    members if members.len() <= MAX_UNION_MEMBERS => Ok(universe.union_as_written(members)),
                    _ => fault(position, format!("a union may have at most {MAX_UNION_MEMBERS} members")),
                }
            }
            Form::Constant(inner) => self.term(inner),
            Form::Special(name, arguments) => self.special(name, arguments, position),
            _ => fault(position, "expected a type or a constant"),
        }
    }

    /// Without a type, a decimal is an `Int64`, and a hexadecimal is unsigned and as wide as it is written.
    fn number(&self, number: Number, ty: Option<Term>, position: Position) -> Result<Term> {
        let (ty, bits) = match number {
            Number::Hexadecimal(digits) => {
                let widths = [(2, Term::UINT8), (4, Term::UINT16), (8, Term::UINT32), (16, Term::UINT64)];
                let natural =
                    widths.into_iter().find(|&(most, _)| digits.len() <= most).map_or(Term::UINT128, |it| it.1);
                (ty.unwrap_or(natural), u128::from_str_radix(digits, 16).ok())
            }
            Number::Decimal(digits) => {
                let (ty, digits) = (ty.unwrap_or(Term::INT64), digits.replace('_', ""));
                let spare = 128 - self.universe.primitive_width(ty).unwrap_or(128).min(128);
                let bits = match self.universe.supertype(ty) {
                    Term::ABSTRACT_FLOAT => {
                        return fault(position, "write a float as `1.0` or `1f0`, or its bits in hex");
                    }
                    Term::SIGNED => {
                        let value = digits.parse().ok().filter(|&value: &i128| value << spare >> spare == value);
                        value.map(|value| (value as u128) << spare >> spare)
                    }
                    _ => digits.parse().ok(),
                };
                (ty, bits)
            }
        };
        match bits {
            Some(bits) => self.make(Node::Bits { ty, bits: [bits as u64, (bits >> 64) as u64] }, position),
            None => fault(position, format!("this number does not fit `{}`", self.universe.display(ty))),
        }
    }

    /// `Type(fields...)`, or `Primitive(number)`.
    fn construct(&mut self, head: &'a Expr<'a>, arguments: &'a [Expr<'a>]) -> Result<Term> {
        let (universe, ty) = (self.universe, self.ty(head)?);
        if universe.primitive_width(ty).is_some() {
            return match arguments {
                &[Expr { position, form: Form::Number(number) }] => self.number(number, Some(ty), position),
                _ => fault(head.position, "a constant of a primitive type is written with one integer"),
            };
        }
        let fields = self.terms(arguments)?;
        let value = self.make(Node::Struct { ty, fields: fields.clone() }, head.position)?;
        let types = universe.field_types(ty).filter(|_| self.stage == Stage::Final).unwrap_or_default();
        for ((&field, &ty), argument) in fields.iter().zip(types).zip(arguments) {
            if universe.type_of(field) != Term::ANY && !universe.isa(field, ty) {
                return fault(argument.position, format!("this field must be a `{}`", universe.display(ty)));
            }
        }
        Ok(value)
    }

    /// `head{arguments...}`, where each `<:bound` stands for a variable of its own.
    fn apply(&mut self, head: &'a Expr<'a>, arguments: &'a [Expr<'a>]) -> Result<Term> {
        let (universe, position) = (self.universe, head.position);
        let count = arguments.iter().filter(|argument| matches!(argument.form, Form::Below(_))).count() as u32;
        let (mut variables, mut parameters) = (Vec::new(), Terms::new());
        for argument in arguments {
            parameters.push(match &argument.form {
                Form::Below(bound) => {
                    let upper = universe.shift(self.ty(bound)?, variables.len() as u32);
                    variables.push(Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper });
                    self.make(Node::Bound(count - variables.len() as u32), position)?
                }
                _ => universe.shift(self.term(argument)?, count),
            });
        }
        // A draft needs no wrapper for this, so a type's bounds may mention the type itself.
        let own = self.own_type(head)?.filter(|&name| universe.head(name).arity as usize == parameters.len());
        let applied = match own.filter(|_| self.stage == Stage::Draft) {
            Some(name) => self.make(Node::Data { name, parameters }, position)?,
            None => {
                self.term(head).and_then(|head| self.instantiate(universe.shift(head, count), parameters, position))?
            }
        };
        self.quantify(&variables, applied, position)
    }

    fn instantiate(&self, head: Term, parameters: Terms, position: Position) -> Result<Term> {
        let universe = self.universe;
        let applied = if self.stage == Stage::Draft && parameters.len() <= universe.unwrap(head).0.len() {
            // Placeholders have no supertypes, so bounds cannot be checked yet.
            parameters.iter().try_fold(head, |ty, &parameter| match universe[ty] {
                Node::Where { body, .. } if universe.can_be_parameter(parameter) => {
                    Ok(universe.substitute(body, &[parameter]))
                }
                _ => fault(position, "these cannot be the parameters of this type"),
            })?
        } else if head == Term::TUPLE {
            self.make(Node::Data { name: TypeName::TUPLE, parameters }, position)?
        } else {
            let refuse = |cause| fault(position, format!("cannot apply `{}`: {cause}", universe.display(head)));
            universe.apply_type(head, &parameters).or_else(refuse)?
        };
        universe.within_limits(applied).map_err(|cause| cause.at(position))
    }

    /// Brings the variables into scope, one after another.
    pub(super) fn declare_variables(
        &mut self,
        parameters: impl IntoIterator<Item = &'a Parameter<'a>>,
    ) -> Result<Vec<Variable>> {
        let declare = |parameter: &'a Parameter<'a>| {
            if self.variables.len() >= MAX_NESTING as usize {
                return fault(parameter.position, format!("at most {MAX_NESTING} type variables can be in scope"));
            }
            let (lower, upper) =
                (self.type_or(&parameter.lower, Term::BOTTOM)?, self.type_or(&parameter.upper, Term::ANY)?);
            self.variables.push(parameter.name);
            Ok(Variable { name: parameter.name.symbol, lower, upper })
        };
        parameters.into_iter().map(declare).collect()
    }

    pub(super) fn quantify(&self, variables: &[Variable], body: Term, position: Position) -> Result<Term> {
        variables.iter().rev().try_fold(body, |body, &variable| self.make(Node::Where { variable, body }, position))
    }

    /// Lowers what is inside any `where` clauses with `inside`, and quantifies it.
    fn under_where(&mut self, expr: &'a Expr<'a>, inside: fn(&mut Self, &'a Expr<'a>) -> Result<Term>) -> Result<Term> {
        let ((inner, parameters), outer) = (expr.unquantified(), self.variables.len());
        let variables = self.declare_variables(parameters)?;
        let body = inside(self, inner)?;
        self.variables.truncate(outer);
        self.quantify(&variables, body, expr.position)
    }

    /// The type that dispatch sees for a function or type, or the `T` of `(::T)`.
    pub(super) fn callee_type(&mut self, callee: &'a Expr<'a>) -> Result<Term> {
        if let Form::Typed(_, ty) = &callee.form {
            return self.ty(ty);
        }
        let (universe, value) = (self.universe, self.term(callee)?);
        Ok(if universe.is_type_or_variable(value) { universe.singleton_type(value) } else { universe.type_of(value) })
    }

    /// `f(A, B)`, or a tuple type.
    pub(in crate::text) fn signature(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        let signature = self.under_where(expr, |lowering, call| {
            let Form::Call(callee, arguments) = &call.form else { return lowering.term(call) };
            let mut parameters = Terms::from([lowering.callee_type(callee)?]);
            for argument in arguments {
                parameters.push(match &argument.form {
                    Form::Typed(_, ty) => lowering.element(ty)?,
                    _ => lowering.element(argument)?,
                });
            }
            lowering.make(Node::Data { name: TypeName::TUPLE, parameters }, call.position)
        })?;
        self.universe.check_signature(signature).map(|()| signature).map_err(|cause| cause.at(expr.position))
    }

    /// An argument's type, which may be a `Vararg` or `T...`.
    pub(super) fn element(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        if let Form::Splat(element) = &expr.form {
            return Ok(self.universe.vararg(self.ty(element)?));
        }
        match self.term(expr)? {
            ty if self.universe.is_type_or_variable(ty) || matches!(self.universe[ty], Node::Vararg { .. }) => Ok(ty),
            _ => self.ty(expr),
        }
    }

    pub(super) fn method_key(&mut self, expr: &'a Expr<'a>) -> Result<Term> {
        let (signature, table) = match &expr.form {
            Form::Overlay(signature, table) => (self.signature(signature)?, Some(self.term(table)?)),
            _ => (self.signature(expr)?, None),
        };
        self.make(Node::Method { table, signature }, expr.position)
    }

    fn special(&mut self, name: &str, arguments: &'a [Expr<'a>], position: Position) -> Result<Term> {
        let node = match (name, arguments) {
            ("undefined", []) => Node::Undefined,
            ("module", [path]) => return self.namespace_at(path),
            ("method", [key]) => return self.method_key(key),
            ("type", [path, identity @ ..]) if identity.len() <= 1 => return self.named_type(path, identity.first()),
            ("global", [path]) => self.spelled(path).map(|(namespace, name)| Node::Global { namespace, name })?,
            ("typename", [ty]) => match self.universe.name_of(self.ty(ty)?) {
                Some(name) => Node::Name(name),
                None => return fault(ty.position, "this type has no name"),
            },
            ("intrinsic", [name]) => match self.universe.as_symbol(self.term(name)?).and_then(Intrinsic::from_name) {
                Some(intrinsic) => Node::Intrinsic(intrinsic),
                None => return fault(name.position, "expected the symbol of an intrinsic"),
            },
            ("instance", [Expr { form: Form::Of(signature, method), .. }]) => {
                Node::Instance { signature: self.signature(signature)?, method: self.method_key(method)? }
            }
            ("instance", [call]) => {
                let signature = self.signature(call)?;
                Node::Instance { signature, method: self.make(Node::Method { table: None, signature }, position)? }
            }
            ("object", [ty, holder, fields @ ..]) => {
                Node::Object { ty: self.ty(ty)?, holder: self.term(holder)?, fields: self.terms(fields)? }
            }
            ("syntax", [head, rest @ ..]) => Node::Syntax { head: self.term(head)?, arguments: self.terms(rest)? },
            _ => return fault(position, format!("there is no term `@{name}` with {} arguments", arguments.len())),
        };
        self.make(node, position)
    }

    /// A type by the name that it was defined under, whatever that name is bound to now.
    fn named_type(&mut self, path: &Expr, identity: Option<&'a Expr<'a>>) -> Result<Term> {
        let (namespace, name) = self.spelled(path)?;
        let found = match (identity, self.batch.position(namespace, name)) {
            (None, Some(index)) => return self.value_of(Source::Wrapper(index), path.position),
            (None, None) => self.scope.type_named(namespace, name),
            (Some(identity), _) => match &self.universe[self.term(identity)?] {
                Node::String(hex) if let Ok(digest) = String::from_utf8_lossy(hex).parse::<Digest>() => {
                    self.scope.type_identified(namespace, name, digest)
                }
                _ => return fault(identity.position, "a type's identity is a string of 64 hexadecimal digits"),
            },
        };
        found.map_or_else(|| fault(path.position, "there is no such type"), |name| Ok(self.universe.wrapper(name)))
    }
}
