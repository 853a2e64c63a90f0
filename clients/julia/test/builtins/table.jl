# The calls to make of each builtin and intrinsic. A grid has a list of values for each argument, and stands for every
# combination of them. Calls with one argument too few and one too many are added to each row.

const Grid = Vector{Vector{Any}}

grid(columns...) = Grid([collect(Any, column) for column in columns])

struct Row
    callee::Any
    grids::Vector{Grid}
    # Whether a call has undefined behaviour, and so must not be made.
    is_undefined::Any
    # Whether a call that returns has an effect that the fixtures do not show.
    has_hidden_effect::Bool
end

const TABLE = Row[]

function row!(callees, grids::Grid...; is_undefined = Returns(false), has_hidden_effect::Bool = false)
    for callee in (callees isa Vector ? callees : [callees])
        push!(TABLE, Row(callee, collect(grids), is_undefined, has_hidden_effect))
    end
end

const UNCALLABLE = IdDict{Any,String}(
    Core.Intrinsics.llvmcall => "the runtime has no implementation of it, as it needs the code generator",
    Core._defaultctors => "it adds methods, and does not check its arguments",
)

# Values and types

const VALUES = Any[
    1, 1.0, true, :a, "text", nothing, (), (1, :a), (a = 1,), POINT, Empty(), FREE, INTS, UNIONS, memoryref(INTS),
    Core.svec(1, 2), Globals, sin, Vararg{Int}, VARIABLE,
]
const TYPES = Any[
    Int, Integer, Any, Union{}, Union{Int,Nothing}, Union{Int,String}, String, Symbol, Module, Core.SimpleVector, Point,
    Free, Cell, Cell{Int}, Cell.body, Memory{Int}, Tuple, Tuple{Int,Symbol}, Tuple{Integer}, Tuple{1}, Type, Type{Int},
    DataType, UnionAll, Core.TypeofBottom, Ptr, Packet{2}, Packet{-2},
]
const FEW_VALUES = Any[1, :a, nothing, (1, :a), FREE, VARIABLE, Int, Union{}, Union{Int,Nothing}, Cell, Cell.body]
const FEW_TYPES = Any[
    Int, Integer, Any, Union{}, Union{Int,Nothing}, Tuple{Integer,Any}, Cell, Cell.body, Type, Type{Int}, DataType,
    VARIABLE, 1,
]

row!([typeof, nfields, Core.sizeof, throw, tuple, Core.svec], grid([VALUES; TYPES]), grid([1, Int], [FREE, Cell]))
row!(===, grid([FEW_VALUES; 1.0; "text"; Tuple{Union{Int,Nothing}}], [FEW_VALUES; Union{Tuple{Int},Tuple{Nothing}}]))
row!([isa, typeassert], grid(FEW_VALUES, FEW_TYPES))
row!(<:, grid(FEW_TYPES, FEW_TYPES))
row!(Core.ifelse, grid([true, false, 1], [1, Int], [1, nothing]))
row!(Core.compilerbarrier, grid([:type, :const, :conditional, :other, 1], [1, true, Int]))
row!(Core.donotdelete, grid([1, FREE]); has_hidden_effect = true)
row!(Core.current_scope, grid())
row!(Core._expr, grid([:call, 1], [1, FREE]))
row!(Core._svec_len, grid([Core.svec(1, :a), Core.svec(), (1, 2)]))
row!(Core._svec_ref, grid([Core.svec(1, :a), Core.svec(), (1, 2)], [0, 1, 2, 3, 0x01]))
row!(Core._typevar, grid([:T, 1], [Union{}, Int, VARIABLE, 1], [Any, Integer, VARIABLE, Vararg{Int}]))

const PARAMETERS = Any[
    Int, String, Union{}, Union{Int,Nothing}, Cell, 2, -2, true, :a, (1, :a), (Int,), "text", Globals, Vararg{Int},
    VARIABLE,
]
row!(
    Core.apply_type,
    grid([Cell, Bounded, Packet, Ratio, Length, Vector{Length{T}} where T, Tuple, Union, Vararg], PARAMETERS),
    # Julia's `isa` denies that `Type{Union{}}` is a `Type{Type{T}} where T`, though its own compiler infers that.
    grid([Type], filter(!=(Union{}), PARAMETERS)),
    # Other heads are left out here. A type with free variables is known only as a `DataType`, and for that parameter
    # Inferry, like Julia's compiler, infers `Type{Cell{T}} where T`, which does not hold `Cell{Cell.body}`.
    grid([Union, Vararg], [Cell.body]),
    grid([Cell, Tuple, Union, Vararg, Vararg{Int}, Vararg{Int,2}, Int, 1]),
    grid([Vararg{Int}, Vararg{Int,2}, Int, Cell{Int}, Cell.body, 1], [Int, 2, -2]),
    grid([Tuple, Union, Vararg, NTuple, Array, Cell], [Int, Union{}, 2, -2, Vararg{Int}], [Int, 2, -2, Vararg{Int}]),
    grid([NamedTuple], [(:a,), (:a, :a), (1,), (), :a], [Tuple{Int}, Tuple{Int,Int}, Tuple, NTuple{1}, Union{}]),
    grid([GenericMemory, GenericMemoryRef], [:atomic, :other, 1], [Int, 1], [Core.CPU, 1]),
)

# Fields

const ORDERS = Any[
    :not_atomic, :unordered, :monotonic, :acquire, :release, :acquire_release, :sequentially_consistent, :other, true,
    1,
]
const FEW_ORDERS = Any[:not_atomic, :monotonic, :acquire, :other]
const FLAGS = Any[true, false, 1]

const STRUCTS = Any[FREE, FIXED, SHARED, UNSET, INT_CELL, EMPTY_CELL, POINT, Lazy(), (1, :a), (a = 1, b = :b), Globals]
const OTHER_OBJECTS = Any[Empty(), 1, "text", :a, Core.svec(1), INTS, Int, Cell, Union{Int,Nothing}, Union{}, VARIABLE]
const KEYS = Any[:a, :b, :missing, 0, 1, 2, 3, 0x01]
const OWNERS = Any[FREE, FIXED, SHARED, UNSET, POINT]

row!(
    [getfield, isdefined],
    grid([STRUCTS; OTHER_OBJECTS], KEYS),
    grid([Int, Cell{Int}, Cell.body, Cell, Union{Int,Nothing}], [:name, :parameters, :super, :instance, :body, :var]),
    grid([INTS, memoryref(INTS), VARIABLE, Vararg{Int}, Vararg], [:length, :mem, :ub, :T, :N]),
    grid([OWNERS; [(1, :a)]], [:a, 2, 3], ORDERS),
    grid([Globals], [:constant, :typed, :declared, :missing], ORDERS),
    grid([FREE, SHARED, POINT, (1, :a), Globals], [1, :constant], [:not_atomic, :acquire, true], [FLAGS; :not_atomic]),
)
row!(
    [setfield!, swapfield!, setfieldonce!],
    grid(STRUCTS, [:a, 2, 3], [2, :c]),
    grid(OWNERS, [:a], [2], ORDERS),
    grid([SHARED, UNSET], [:b], [2], FEW_ORDERS, FEW_ORDERS),
)
replacement(old, new) = new
row!(modifyfield!, grid(STRUCTS, [:a, 2, 3], [replacement], [2, :c]), grid(OWNERS, [:a], [+, 1], [2], FEW_ORDERS))
row!(
    replacefield!,
    grid(STRUCTS, [:a, 2, 3], [1], [2, :c]),
    grid([FREE, SHARED], [:a], [1], [2], FEW_ORDERS),
    grid([FREE, SHARED], [:a], [1], [2], FEW_ORDERS, FEW_ORDERS),
)
row!(
    fieldtype,
    grid(
        [
            Point, Shared, Cell, Cell{Int}, Cell{1}, Cell{<:Integer}, Cell.body, Packet, Packet{2}, Packet{-2},
            Ratio{Int}, Ratio{String}, Nested{Int}, Nested{String}, Nested{Union{}}, NamedTuple{(:a,),Tuple{1}},
            Tuple{Vararg{1}}, Tuple, Tuple{Int,Integer}, Tuple{1}, Tuple{Int,Vararg{Symbol}}, NTuple{2},
            NamedTuple, NamedTuple{(:a,)}, @NamedTuple{a::Integer}, NamedTuple{names,Tuple{Int}} where names,
            Union{Point,Cell{Symbol}}, Union{}, Int, Integer, Any, Module, Type{Int}, VARIABLE, 1,
        ],
        [:a, :b, 0, 1, 2, 0x01],
    ),
    grid([Point], [1, 3], FLAGS),
)

# Globals

const NAMES = Any[:constant, :typed, :untyped, :declared, :bare, :pi, :sin, :missing, 1]

row!(
    [getglobal, isdefinedglobal, Core.get_binding_type],
    grid([Globals, FREE], NAMES),
    grid([Globals], [:constant, :typed, :pi, :sin], [ORDERS; false]),
)
row!([getfield, isdefined], grid([Globals], NAMES))
row!(
    [setglobal!, swapglobal!, setglobalonce!],
    grid([Globals, FREE], NAMES, [2, :c]),
    grid([Globals], [:typed], [2], ORDERS),
    grid([Globals], [:declared], [2], FEW_ORDERS, FEW_ORDERS),
)
row!(
    [modifyglobal!, replaceglobal!],
    # The runtime crashes on a global that was declared with neither a type nor a value.
    grid([Globals], filter(!=(:bare), NAMES), [replacement, 1], [2, :c], [:monotonic]),
    grid([Globals, FREE], [:typed], [replacement, 1], [2], FEW_ORDERS),
    grid([Globals], [:typed], [1], [2], FEW_ORDERS, FEW_ORDERS),
)

# Memory

const MEMORIES = Any[INTS, ATOMICS, ANYS, UNIONS, IMPOSSIBLE, Memory{Int}(undef, 0), Memory{Nothing}(undef, 2)]
const REFERENCES = Any[map(memoryref, MEMORIES); INTS; 1]
const TWO_REFERENCES = Any[memoryref(INTS), memoryref(ATOMICS)]
const PLAIN_OR_ATOMIC = Any[:not_atomic, :monotonic]

row!(
    Core.memorynew,
    grid(
        [
            Memory{Int}, AtomicMemory{Any}, Memory{Union{}}, Memory{1}, Memory, GenericMemory{:other,Int,Core.CPU},
            GenericMemory{:not_atomic,Int,reinterpret(Core.AddrSpace{Core}, 0x01)}, Union{}, 1,
        ],
        [0, 2, -1, typemax(Int), 0x02],
    ),
)
row!(
    Core.memoryrefnew,
    grid([MEMORIES; REFERENCES]),
    grid(REFERENCES, [0, 1, 2, 3, 0x01]),
    grid(REFERENCES, [1, 3, 0x01], FLAGS),
)
row!(Core.memoryrefoffset, grid([REFERENCES; memoryref(INTS, 2); memoryref(UNIONS, 2)]))
row!(
    [Core.memoryrefget, Core.memoryref_isassigned],
    grid(REFERENCES, PLAIN_OR_ATOMIC, FLAGS),
    grid(TWO_REFERENCES, ORDERS, [false]),
)
row!(
    [Core.memoryrefset!, Core.memoryrefswap!],
    grid(REFERENCES, [2, :c], PLAIN_OR_ATOMIC, [true, false]),
    grid(TWO_REFERENCES, [2], ORDERS, [false, 1]),
)
row!(Core.memoryrefmodify!, grid(REFERENCES, [replacement], [2, :c], PLAIN_OR_ATOMIC, [false]))
row!(
    Core.memoryrefreplace!,
    grid(REFERENCES, [1], [2, :c], [:not_atomic], [:not_atomic], [false]),
    grid(TWO_REFERENCES, [1], [2], FEW_ORDERS, PLAIN_OR_ATOMIC, [true]),
)
row!(
    Core.memoryrefsetonce!,
    grid(REFERENCES, [2, :c], [:not_atomic], [:not_atomic], [false]),
    grid(TWO_REFERENCES, [2], FEW_ORDERS, PLAIN_OR_ATOMIC, [true]),
)

# Calls

kind(::Int) = :int
kind(::Integer) = :integer
kind(::Int, ::Any) = :first
kind(::Any, ::Int) = :second

const CALLEES = Any[kind, tuple, typeof, Core.Intrinsics.not_int, 1]
const WORLDS = Any[typemax(UInt), 1]

row!([applicable, invokelatest, Core.throw_methoderror], grid(CALLEES, [1, true, :a]), grid([kind], [1, :a], [1, :a]))
row!([Core.invoke_in_world, Core._call_in_world_total], grid(WORLDS, CALLEES, [1, :a]))
row!(
    invoke,
    grid([kind, 1], [Tuple{Int}, Tuple{Integer}, Tuple{Any}, Tuple, Union{}, Int, which(kind, (Int,))], [1, true, :a]),
    grid([kind], [Tuple{Int,Any}, Tuple{Int,Int}, Tuple{Int}], [1], [1, :a]),
)
row!(
    Core._apply_iterate,
    grid([iterate], [CALLEES; Core.svec], [(), (1,), (1, :a), (a = 1,), Core.svec(1), INTS, ANYS, 1, 1 => :a, nothing]),
    grid([iterate, 1], [kind, tuple], [(1,), 1], [(), (:a,), 1]),
)
row!(
    Core.finalizer,
    grid([identity], [FREE]);
    is_undefined = (arguments...) -> length(arguments) >= 2 && !ismutable(arguments[2]), has_hidden_effect = true,
)
row!(
    Core._compute_sparams,
    grid([only(methods(Cell{Int})), 1], [Cell{Int}]);
    is_undefined = (arguments...) -> length(arguments) == 1,
)

# Definitions of types. The calls that would change a type are all invalid.

row!(Core._abstracttype, grid([Globals, 1], [:New], [Core.svec()]))
row!(Core._primitivetype, grid([Globals], [:New], [Core.svec()], [8, 7]))
row!(Core._structtype, grid([Globals, 1], [:New], [Core.svec()], [Core.svec()], [Core.svec()], [false], [0]))
row!(Core._setsuper!, grid([Point, 1], [Any, 1]))
row!(Core._typebody!, grid([false], [Point, 1], [Core.svec(1), 1]); is_undefined = (all...) -> length(all) == 2)
row!(Core._equiv_typedef, grid([Point, Free, 1], [Point, Cell]))

# The instructions that make structs, which are no functions.

struct Instruction{head} end
(::Instruction{:new})(type, fields...) =
    @ccall jl_new_structv(type::Any, collect(Any, fields)::Ptr{Any}, length(fields)::UInt32)::Any
(::Instruction{:splatnew})(type, fields) = @ccall jl_new_structt(type::Any, fields::Any)::Any

const CONSTRUCTED = Any[
    Point, Lazy, Empty, Free, Fixed, Unset, Cell{Int}, Cell{1}, Cell, Packet{-2}, Ratio{String}, Tuple{Int,Int},
    Tuple{Integer}, @NamedTuple{a::Integer}, String, Symbol, Core.SimpleVector, Integer, Union{}, Union{Point,Free}, 1,
]
row!(
    Instruction{:new}(),
    grid([Empty, Unset, String, Symbol, Core.SimpleVector, Point, Integer]),
    grid(CONSTRUCTED, [1, :a]),
    grid(CONSTRUCTED, [1], [2, :a]);
    is_undefined = (arguments...) -> isempty(arguments),
)
row!(
    Instruction{:splatnew}(),
    grid(CONSTRUCTED, [(), (1,), (1, 2), (1, :a), 1]);
    is_undefined = (arguments...) -> length(arguments) != 2,
)

# Intrinsics

intrinsics(names::String) = Any[getglobal(Core.Intrinsics, Symbol(name)) for name in split(names)]

const ODD = Core.Intrinsics.trunc_int(Bits24, 0x00800003)
const MIXED = Any[3, 0x03, 3.0, true, ODD, POINT]
const INTEGERS = (Int8[0, -1, 3, 127, -128], Any[0, -1, typemin(Int)], Int128[-1, typemin(Int128)], [true, false])
const FLOATS = ([-0.0, 0.0, 2.5, Inf, NaN], Float32[0.1, -3], Float16[0.1, 60000])

"Each list of values against itself, and then values of different types against each other."
operands(lists::Tuple, count::Int) = [grid(fill(list, count)...) for list in (lists..., MIXED)]

row!(
    intrinsics("neg_int not_int ctlz_int cttz_int ctpop_int bswap_int"),
    operands(INTEGERS, 1)...,
    grid([Core.Intrinsics.add_int, Int, "text", C_NULL]),
)
row!(
    intrinsics("""
        add_int sub_int mul_int and_int or_int xor_int flipsign_int eq_int ne_int slt_int sle_int ult_int ule_int
        checked_sdiv_int checked_srem_int checked_udiv_int checked_urem_int
        """),
    operands(INTEGERS, 2)...,
)
# The runtime writes the overflow flag of a 24-bit result into padding, and leaves the real flag uninitialised.
row!(
    intrinsics("checked_sadd_int checked_ssub_int checked_smul_int checked_uadd_int checked_usub_int checked_umul_int"),
    operands(INTEGERS, 2)...;
    is_undefined = (arguments...) -> arguments === (ODD, ODD),
)
is_unsafe_division(a, b) = b isa Integer && (iszero(b) || b isa Signed && b == -1 && a === typemin(b))
is_unsafe_division(_...) = false
row!(intrinsics("sdiv_int srem_int udiv_int urem_int"), operands(INTEGERS, 2)...; is_undefined = is_unsafe_division)
# The runtime cuts a count down to the operand's width and compiled code does not, so no count here is over 255.
row!(
    intrinsics("shl_int lshr_int ashr_int"),
    grid([Int8(-3), 3, Int128(-3), true, ODD, 3.0, POINT], [0x00, 1, UInt128(8), 0xff, POINT]),
)
row!(
    intrinsics("neg_float neg_float_fast abs_float ceil_llvm floor_llvm trunc_llvm rint_llvm sqrt_llvm sqrt_llvm_fast"),
    operands(FLOATS, 1)...,
    grid([-2.5, 0.5, 1.5, Core.Intrinsics.bitcast(Core.BFloat16, 0x4020)]),
)
row!(
    intrinsics("""
        add_float sub_float mul_float div_float min_float max_float copysign_float eq_float ne_float lt_float le_float
        fpiseq
        """),
    operands(FLOATS, 2)...,
)
row!(
    intrinsics("""
        add_float_fast sub_float_fast mul_float_fast div_float_fast min_float_fast max_float_fast eq_float_fast
        ne_float_fast lt_float_fast le_float_fast
        """),
    grid([2.5, 2.5f0, 3], [0.1, 0.1f0, 3]),
)
row!(
    intrinsics("fma_float muladd_float"),
    grid([0.1, Inf], [10.0, 0.0], [-1.0, 1.0f0]),
    operands((Float32[0.1, -3], Float16[0.1, -3]), 3)[1:2]...,
    grid([3], [3], [3]),
)
row!(
    intrinsics("bitcast trunc_int sext_int zext_int sitofp uitofp fptosi fptoui fptrunc fpext"),
    grid(
        [Int8, Bool, Bits24, Int64, UInt128, Float16, Float32, Float64, Ptr{Int}, Ptr, Point, Union{}, 1],
        [Int8(-2), -3, 2.5f0, 100.1, POINT],
    ),
)
row!(Core.Intrinsics.have_fma, grid([Float64, Float32, Float16, Int, AbstractFloat, Cell, Union{}, 1]))

const POINTERS = Any[
    Ptr{Int}(POINTED.ptr), Ptr{Any}(BOXES.ptr), Ptr{Nothing}(POINTED.ptr), Ptr{Integer}(POINTED.ptr),
    Ptr{Union{}}(POINTED.ptr), UInt(0),
]
row!(intrinsics("add_ptr sub_ptr"), grid(POINTERS, [UInt(8), 8, 0x08]))
row!(Core.Intrinsics.pointerref, grid(POINTERS, [2, 0x01], [1, 0x01]))
row!(Core.Intrinsics.pointerset, grid(POINTERS, [2, :c], [2, 0x01], [1]))
row!(Core.Intrinsics.atomic_fence, grid(ORDERS); has_hidden_effect = true)
row!(Core.Intrinsics.atomic_pointerref, grid(POINTERS, FEW_ORDERS))
row!(intrinsics("atomic_pointerset atomic_pointerswap"), grid(POINTERS, [2, :c], FEW_ORDERS))
row!(Core.Intrinsics.atomic_pointermodify, grid(POINTERS, [replacement], [2, :c], [:monotonic, :other]))
row!(Core.Intrinsics.atomic_pointerreplace, grid(POINTERS, [1], [2, :c], [:monotonic], [:monotonic, :acquire]))
row!(Core.Intrinsics.cglobal, grid([:jl_world_counter, C_NULL, 1]), grid([:jl_world_counter, C_NULL], [Int, Any, 1]))
