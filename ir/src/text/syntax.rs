//! The syntax tree. One kind of expression serves for terms, signatures, method heads and the code of bodies.

use super::{lexer::Name, report::Position};
use crate::{Op, Term, TypeKind};

pub(super) struct Expr<'t> {
    pub position: Position,
    pub form: Form<'t>,
}

pub(super) enum Form<'t> {
    Literal(Term),
    /// Kept as written, since `UInt8(255)` and `Int128(…)` give it a type of their own.
    Number(Number<'t>),
    Name(Name),
    /// `Namespace.name`, or `value.field`.
    Dot(Box<Expr<'t>>, Term),
    /// `%name`
    Value(&'t str),
    /// `$name`
    Slot(Name),
    Call(Box<Expr<'t>>, Vec<Expr<'t>>),
    /// `head{parameters...}`
    Apply(Box<Expr<'t>>, Vec<Expr<'t>>),
    Tuple(Vec<Expr<'t>>),
    Where(Box<Expr<'t>>, Vec<Parameter<'t>>),
    /// `<:bound` among parameters.
    Below(Box<Expr<'t>>),
    /// `%name::type` or `::type`.
    Typed(Option<&'t str>, Box<Expr<'t>>),
    /// `expression...`
    Splat(Box<Expr<'t>>),
    /// `const term`
    Constant(Box<Expr<'t>>),
    /// `global Namespace.name`, which need not be defined.
    Global(Box<Expr<'t>>),
    /// `typeof(value)` and `Union{members...}`, which hold whatever those names are bound to.
    TypeOf(Box<Expr<'t>>),
    Union(Vec<Expr<'t>>),
    /// `@name(arguments...)`: a term that Julia has no syntax for.
    Special(&'t str, Vec<Expr<'t>>),
    /// `signature in table`
    Overlay(Box<Expr<'t>>, Box<Expr<'t>>),
    /// `signature of method`
    Of(Box<Expr<'t>>, Box<Expr<'t>>),
}

#[derive(Clone, Copy)]
pub(super) enum Number<'t> {
    Decimal(&'t str),
    /// Without the `0x`.
    Hexadecimal(&'t str),
}

/// `lower <: name <: upper`
pub(super) struct Parameter<'t> {
    pub position: Position,
    pub name: Name,
    pub lower: Option<Expr<'t>>,
    pub upper: Option<Expr<'t>>,
}

pub(super) struct Attribute<'t> {
    pub position: Position,
    pub name: &'t str,
    pub arguments: Vec<Expr<'t>>,
}

pub(super) struct Item<'t> {
    pub position: Position,
    /// The one that the last `module` line named.
    pub namespace: Term,
    pub attributes: Vec<Attribute<'t>>,
    pub kind: ItemKind<'t>,
}

pub(super) enum ItemKind<'t> {
    Using(Vec<Term>),
    Export(Vec<(Position, Term)>),
    Type(TypeItem<'t>),
    /// `function name end`
    Function(Term),
    Constant(Term, Expr<'t>),
    Variable(Term, Option<Expr<'t>>),
    /// A name, and the namespace and name that it stands for.
    Import(Term, Term, Term),
    Unbind(Term),
    Method(Expr<'t>, Vec<Statement<'t>>),
    Delete(Expr<'t>),
    Outranks(Expr<'t>, Expr<'t>),
    Compile(Expr<'t>),
}

pub(super) struct TypeItem<'t> {
    pub name: Term,
    pub kind: TypeKind,
    pub parameters: Vec<Parameter<'t>>,
    pub supertype: Option<Expr<'t>>,
    pub fields: Vec<FieldItem<'t>>,
}

pub(super) struct FieldItem<'t> {
    pub name: Term,
    pub ty: Option<Expr<'t>>,
    pub constant: bool,
    pub atomic: bool,
}

pub(super) struct Statement<'t> {
    pub position: Position,
    pub attributes: Vec<Attribute<'t>>,
    /// `%name`, `%name::type` or `$name`, before the `=`.
    pub target: Option<Expr<'t>>,
    pub action: Action<'t>,
}

pub(super) enum Action<'t> {
    Label(Term),
    Locals(Vec<Name>),
    /// The callee of an inlined call.
    Inlined(Expr<'t>),
    Evaluate(Expr<'t>),
    /// An op with its operands in order.
    Instruction(Op, Vec<Expr<'t>>),
}

impl<'t> Expr<'t> {
    /// The expression inside any `where` clauses, and their variables, outermost first.
    pub(super) fn unquantified(&self) -> (&Self, Vec<&Parameter<'t>>) {
        let (mut inner, mut parameters) = (self, Vec::new());
        while let Form::Where(body, more) = &inner.form {
            parameters.extend(more);
            inner = body;
        }
        (inner, parameters)
    }
}
