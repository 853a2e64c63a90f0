//! The types and values that every universe starts with. They are the ones that the compiler must know by name, and
//! they are defined as Julia 1.12 defines them in `Core`.

use super::{Node, Term, Terms, Universe, Variable};
use crate::{Builtin, Digester, Field, TypeDefinition, TypeHead, TypeKind, TypeName};

/// Gives each name a constant, numbered from `$first`, and lists the rows in that order.
macro_rules! numbered {
    ($table:ident, $count:ident: $row:ty, $first:expr, [$($owner:ident + $offset:expr),*], { $($constant:ident = $value:expr,)* }) => {
        const $table: &[$row] = &[$($value,)*];
        const $count: u32 = [$(stringify!($constant),)*].len() as u32;
        numbered!(@constants $first, [$($owner + $offset),*], $($constant)*);
    };
    (@constants $at:expr, [$($owner:ident + $offset:expr),*],) => {};
    (@constants $at:expr, [$($owner:ident + $offset:expr),*], $constant:ident $($rest:ident)*) => {
        $(impl $owner { pub const $constant: Self = Self($at + $offset); })*
        numbered!(@constants $at + 1, [$($owner + $offset),*], $($rest)*);
    };
}

use TypeKind::{Abstract, Mutable, Primitive, Struct};

// Types without parameters: name, kind and supertype. Each constant is both a `TypeName` and a `Term`.
numbered!(PLAIN, PLAIN_COUNT: (&str, TypeKind, Term), 0, [TypeName + 0, Term + FIRST_PLAIN], {
    ANY = ("Any", Abstract, Term::ANY),
    FUNCTION = ("Function", Abstract, Term::ANY),
    BUILTIN = ("Builtin", Abstract, Term::FUNCTION),
    INTRINSIC_FUNCTION = ("IntrinsicFunction", Primitive(32), Term::BUILTIN),
    DATA_TYPE = ("DataType", Mutable, Term::TYPE),
    UNION = ("Union", Struct, Term::TYPE),
    UNION_ALL = ("UnionAll", Struct, Term::TYPE),
    TYPEOF_BOTTOM = ("TypeofBottom", Struct, Term::TYPE),
    TYPE_VAR = ("TypeVar", Mutable, Term::ANY),
    TYPEOF_VARARG = ("TypeofVararg", Struct, Term::ANY),
    TYPE_NAME = ("TypeName", Mutable, Term::ANY),
    SYMBOL = ("Symbol", Mutable, Term::ANY),
    ABSTRACT_STRING = ("AbstractString", Abstract, Term::ANY),
    STRING = ("String", Mutable, Term::ABSTRACT_STRING),
    MODULE = ("Module", Mutable, Term::ANY),
    SIMPLE_VECTOR = ("SimpleVector", Mutable, Term::ANY),
    EXPR = ("Expr", Mutable, Term::ANY),
    NOTHING_TYPE = ("Nothing", Struct, Term::ANY),
    EXCEPTION = ("Exception", Abstract, Term::ANY),
    ABSTRACT_CHAR = ("AbstractChar", Abstract, Term::ANY),
    CHAR = ("Char", Primitive(32), Term::ABSTRACT_CHAR),
    NUMBER = ("Number", Abstract, Term::ANY),
    REAL = ("Real", Abstract, Term::NUMBER),
    INTEGER = ("Integer", Abstract, Term::REAL),
    SIGNED = ("Signed", Abstract, Term::INTEGER),
    UNSIGNED = ("Unsigned", Abstract, Term::INTEGER),
    ABSTRACT_FLOAT = ("AbstractFloat", Abstract, Term::REAL),
    BOOL = ("Bool", Primitive(8), Term::INTEGER),
    INT8 = ("Int8", Primitive(8), Term::SIGNED),
    INT16 = ("Int16", Primitive(16), Term::SIGNED),
    INT32 = ("Int32", Primitive(32), Term::SIGNED),
    INT64 = ("Int64", Primitive(64), Term::SIGNED),
    INT128 = ("Int128", Primitive(128), Term::SIGNED),
    UINT8 = ("UInt8", Primitive(8), Term::UNSIGNED),
    UINT16 = ("UInt16", Primitive(16), Term::UNSIGNED),
    UINT32 = ("UInt32", Primitive(32), Term::UNSIGNED),
    UINT64 = ("UInt64", Primitive(64), Term::UNSIGNED),
    UINT128 = ("UInt128", Primitive(128), Term::UNSIGNED),
    FLOAT16 = ("Float16", Primitive(16), Term::ABSTRACT_FLOAT),
    FLOAT32 = ("Float32", Primitive(32), Term::ABSTRACT_FLOAT),
    FLOAT64 = ("Float64", Primitive(64), Term::ABSTRACT_FLOAT),
});

// Types with parameters: name, kind and the parameters' names. `Tuple` takes any number and declares none.
numbered!(GENERIC, GENERIC_COUNT: (&str, TypeKind, &[&str]), PLAIN_COUNT, [TypeName + 0], {
    TYPE = ("Type", Abstract, &["T"]),
    TUPLE = ("Tuple", Struct, &[]),
    NAMED_TUPLE = ("NamedTuple", Struct, &["names", "T"]),
    REF = ("Ref", Abstract, &["T"]),
    PTR = ("Ptr", Primitive(64), &["T"]),
    ABSTRACT_ARRAY = ("AbstractArray", Abstract, &["T", "N"]),
    DENSE_ARRAY = ("DenseArray", Abstract, &["T", "N"]),
    ADDR_SPACE = ("AddrSpace", Primitive(8), &["Backend"]),
    MEMORY = ("GenericMemory", Mutable, &["isatomic", "T", "addrspace"]),
    MEMORY_REF = ("GenericMemoryRef", Struct, &["isatomic", "T", "addrspace"]),
    ARRAY = ("Array", Mutable, &["T", "N"]),
    PAIR = ("Pair", Struct, &["A", "B"]),
    OPAQUE_CLOSURE = ("OpaqueClosure", Struct, &["A", "R"]),
});

const FIRST_PLAIN: u32 = 2;
const FIRST_OTHER: u32 = FIRST_PLAIN + PLAIN_COUNT;
const FIRST_BUILTIN_NAME: u32 = PLAIN_COUNT + GENERIC_COUNT;
pub(super) const FIRST_BUILTIN: u32 = FIRST_OTHER + OTHER_COUNT + Builtin::ALL.len() as u32;

// Further terms. Each refers only to those before it.
numbered!(OTHER, OTHER_COUNT: fn() -> Node, FIRST_OTHER, [Term + 0], {
    CORE_NAME = || Node::Symbol("Core".into()),
    CORE = || Node::Namespace { parent: None, name: Term::CORE_NAME },
    BASE_NAME = || Node::Symbol("Base".into()),
    BASE = || Node::Namespace { parent: None, name: Term::BASE_NAME },
    MAIN_NAME = || Node::Symbol("Main".into()),
    MAIN = || Node::Namespace { parent: None, name: Term::MAIN_NAME },
    COUNTED_NAME = || Node::Symbol("Counted".into()),
    COUNTED = || Node::Namespace { parent: None, name: Term::COUNTED_NAME },
    BOX_NAME = || Node::Symbol("Box".into()),
    BOX_GLOBAL = || Node::Global { namespace: Term::COUNTED, name: Term::BOX_NAME },
    CLOSURE_NAME = || Node::Symbol("Closure".into()),
    CLOSURE_GLOBAL = || Node::Global { namespace: Term::COUNTED, name: Term::CLOSURE_NAME },
    FALSE = || Node::Bits { ty: Term::BOOL, bits: [0, 0] },
    TRUE = || Node::Bits { ty: Term::BOOL, bits: [1, 0] },
    NOTHING = || Node::Struct { ty: Term::NOTHING_TYPE, fields: Terms::new() },
    T_NAME = || Node::Symbol("T".into()),
    INNERMOST = || Node::Bound(0),
    TYPE_BODY = || data(TypeName::TYPE, &[Term::INNERMOST]),
    TYPE = || Node::Where { variable: unbounded(Term::T_NAME), body: Term::TYPE_BODY },
    VARARG = || Node::Vararg { element: Term::UNDEFINED, count: None },
    ANY_TAIL = || Node::Vararg { element: Term::ANY, count: None },
    TUPLE = || data(TypeName::TUPLE, &[Term::ANY_TAIL]),
    EMPTY_TUPLE_TYPE = || data(TypeName::TUPLE, &[]),
    EMPTY_TUPLE = || Node::Struct { ty: Term::EMPTY_TUPLE_TYPE, fields: Terms::new() },
    VOID_POINTER = || data(TypeName::PTR, &[Term::NOTHING_TYPE]),
});

impl Term {
    pub const BOTTOM: Self = Self(0);
    pub const UNDEFINED: Self = Self(1);
}

impl TypeName {
    /// Every built-in type name. A module that defines one of these in `Core` gets the built-in one.
    pub fn built_in() -> impl Iterator<Item = Self> {
        (0..FIRST_BUILTIN_NAME + Builtin::ALL.len() as u32).map(Self)
    }
}

fn data(name: TypeName, parameters: &[Term]) -> Node {
    Node::Data { name, parameters: parameters.into() }
}

fn unbounded(name: Term) -> Variable {
    Variable { name, lower: Term::BOTTOM, upper: Term::ANY }
}

pub(super) fn populate(universe: &Universe) {
    let plain = PLAIN.iter().map(|&(name, kind, _)| (name.to_owned(), kind, 0));
    let generic = GENERIC.iter().map(|&(name, kind, parameters)| (name.to_owned(), kind, parameters.len() as u32));
    let builtins = Builtin::ALL.iter().map(|builtin| (format!("#{}", builtin.name()), Struct, 0));
    let heads: Vec<_> = plain.chain(generic).chain(builtins).collect();
    // The names' symbols are interned after all the numbered terms, so their handles are known in advance.
    let first_symbol = FIRST_BUILTIN + Builtin::ALL.len() as u32;
    for (index, (name, kind, arity)) in (0..).zip(&heads) {
        let head = TypeHead { namespace: Term::CORE, name: Term(first_symbol + index), kind: *kind, arity: *arity };
        universe.declare(Digester::new("built-in type").bytes(name.as_bytes()).finish(), head);
    }
    let builtin_names = || (FIRST_BUILTIN_NAME..).take(Builtin::ALL.len()).map(TypeName);
    let builtin_types = (FIRST_OTHER + OTHER_COUNT..FIRST_BUILTIN).map(Term);
    let nodes = [Node::Bottom, Node::Undefined]
        .into_iter()
        .chain((0..PLAIN_COUNT).map(|index| data(TypeName(index), &[])))
        .chain(OTHER.iter().map(|make| make()))
        .chain(builtin_names().map(|name| data(name, &[])))
        .chain(builtin_types.map(|ty| Node::Struct { ty, fields: Terms::new() }))
        .chain(heads.iter().map(|(name, ..)| Node::Symbol(name.as_str().into())));
    for (index, node) in (0..).zip(nodes) {
        assert_eq!(universe.intern(node), Term(index), "built-in terms are distinct");
    }
    for (index, &(_, _, supertype)) in (0..).zip(PLAIN) {
        define(universe, TypeName(index), &[], supertype);
    }
    for (index, &(_, _, parameters)) in (PLAIN_COUNT..).zip(GENERIC) {
        define(universe, TypeName(index), parameters, generic_supertype(universe, TypeName(index)));
    }
    builtin_names().for_each(|name| define(universe, name, &[], Term::BUILTIN));
}

fn generic_supertype(universe: &Universe, name: TypeName) -> Term {
    let (last, second_last) = (Term::INNERMOST, universe.intern(Node::Bound(1)));
    match name {
        TypeName::PTR => universe.data(TypeName::REF, &[last]),
        TypeName::DENSE_ARRAY => universe.data(TypeName::ABSTRACT_ARRAY, &[second_last, last]),
        TypeName::MEMORY => universe.data(TypeName::DENSE_ARRAY, &[second_last, universe.int(1)]),
        TypeName::MEMORY_REF => universe.data(TypeName::REF, &[second_last]),
        TypeName::ARRAY => universe.data(TypeName::DENSE_ARRAY, &[second_last, last]),
        TypeName::OPAQUE_CLOSURE => Term::FUNCTION,
        _ => Term::ANY,
    }
}

fn define(universe: &Universe, name: TypeName, parameters: &[&str], supertype: Term) {
    let mut parameters: Vec<_> = parameters.iter().map(|name| unbounded(universe.symbol(name))).collect();
    if name == TypeName::NAMED_TUPLE {
        parameters[1].upper = Term::TUPLE;
    }
    let fields: Vec<_> = fields(universe, name)
        .into_iter()
        .map(|(declaration, ty)| {
            let (modifier, name) = declaration.split_once(' ').unwrap_or(("", declaration));
            Field { name: universe.symbol(name), ty, constant: modifier == "const", atomic: modifier == "atomic" }
        })
        .collect();
    let initialized = match name {
        TypeName::DATA_TYPE => 3,
        TypeName::TYPE_NAME => 2,
        TypeName::TYPEOF_VARARG => 0,
        _ => fields.len() as u32,
    };
    let definition = TypeDefinition {
        parameters,
        supertype,
        fields,
        initialized,
        recursive: false,
        representation: None,
        max_methods: None,
    };
    universe.define(name, definition);
}

fn fields(universe: &Universe, name: TypeName) -> Vec<(&'static str, Term)> {
    let bound = |index| universe.intern(Node::Bound(index));
    let (any, svec, pointer) = (Term::ANY, Term::SIMPLE_VECTOR, Term::VOID_POINTER);
    match name {
        TypeName::DATA_TYPE => vec![
            ("const name", Term::TYPE_NAME),
            ("const super", Term::DATA_TYPE),
            ("const parameters", svec),
            ("atomic types", svec),
            ("const instance", any),
            ("atomic layout", pointer),
            ("const hash", Term::INT32),
            ("flags", Term::UINT16),
        ],
        TypeName::UNION => vec![("a", any), ("b", any)],
        TypeName::UNION_ALL => vec![("var", Term::TYPE_VAR), ("body", any)],
        TypeName::TYPE_VAR => vec![("const name", Term::SYMBOL), ("const lb", any), ("const ub", any)],
        TypeName::TYPEOF_VARARG => vec![("T", any), ("N", any)],
        TypeName::TYPE_NAME => vec![
            ("const name", Term::SYMBOL),
            ("const module", Term::MODULE),
            ("singletonname", Term::SYMBOL),
            ("const names", svec),
            ("atomicfields", pointer),
            ("constfields", pointer),
            ("const wrapper", Term::TYPE),
            ("atomic Typeofwrapper", Term::TYPE),
            ("atomic cache", svec),
            ("atomic linearcache", any),
            ("partial", any),
            ("const hash", Term::INT64),
            ("atomic max_args", Term::INT32),
            ("const n_uninitialized", Term::INT32),
            ("const flags", Term::UINT8),
            ("atomic cache_entry_count", Term::UINT8),
            ("max_methods", Term::UINT8),
            ("constprop_heuristic", Term::UINT8),
        ],
        TypeName::EXPR => {
            vec![("head", Term::SYMBOL), ("args", universe.data(TypeName::ARRAY, &[any, universe.int(1)]))]
        }
        TypeName::MEMORY => vec![("const length", Term::INT64), ("const ptr", pointer)],
        TypeName::MEMORY_REF => {
            vec![("ptr_or_offset", pointer), ("mem", universe.data(TypeName::MEMORY, &[bound(2), bound(1), bound(0)]))]
        }
        TypeName::ARRAY => {
            let cpu = universe.bits(universe.data(TypeName::ADDR_SPACE, &[Term::CORE]), 0);
            let sizes = universe.intern(Node::Vararg { element: Term::INT64, count: Some(bound(0)) });
            vec![
                ("ref", universe.data(TypeName::MEMORY_REF, &[universe.symbol("not_atomic"), bound(1), cpu])),
                ("size", universe.data(TypeName::TUPLE, &[sizes])),
            ]
        }
        TypeName::PAIR => vec![("first", bound(1)), ("second", bound(0))],
        TypeName::OPAQUE_CLOSURE => {
            vec![("captures", any), ("world", Term::INT64), ("source", any), ("invoke", pointer), ("specptr", pointer)]
        }
        _ => Vec::new(),
    }
}
