# Has the server fold all that a program can ask about the layout of a type, for each concrete type of the system image
# and the standard library and for generated ones, and compares with Julia. It prints a line for each that differs.
# Most of the library's types are tuples. The argument N takes only every Nth of those, which is much quicker.

push!(LOAD_PATH, "@stdlib")
using Inferry, Random

for name in readdir(Sys.STDLIB)
    package = Base.identify_package(name)
    package === nothing || Base.require(package)
end

Base.@nospecializeinfer Base.@assume_effects :foldable function measure(@nospecialize(type::DataType))
    offsets, union = 0, Union{type,Int8}
    for index in 1:fieldcount(type)
        offsets = 31offsets + fieldoffset(type, index) % Int
    end
    return (Core.sizeof(type), Base.datatype_alignment(type), offsets, Base.datatype_haspadding(type),
        Base.datatype_pointerfree(type), Base.allocatedinline(type), isbitstype(type), Base.issingletontype(type),
        Base.datatype_layoutsize(Memory{type}), Base.allocatedinline(union) ? Core.sizeof(union) : -1)
end

"Whether the type's values are made of their fields alone."
has_plain_layout(@nospecialize(type)) =
    type isa DataType && isconcretetype(type) && type.layout != C_NULL && !(type <: GenericMemory) &&
    !(type <: Type) && type !== Core.TypeName && (fieldcount(type) > 0 || Base.datatype_pointerfree(type))

function library_types()
    names = Base.IdSet{Core.TypeName}()
    for namespace in Inferry.Images().namespaces, name in Base.names(namespace; all = true)
        type = isdefined(namespace, name) && !Base.isdeprecated(namespace, name) ? getglobal(namespace, name) : nothing
        type isa Type && Base.unwrap_unionall(type) isa DataType && push!(names, Base.unwrap_unionall(type).name)
    end
    types = Any[]
    for name in names
        append!(types, filter(has_plain_layout, Any[name.wrapper, name.cache...]))
    end
    filter!(Inferry.in_image, types)
    is_tuple = Bool[types[index].name === Tuple.name for index in eachindex(types)]
    return vcat(types[.!is_tuple], types[is_tuple][1:parse(Int, get(ARGS, 1, "1")):end])
end

module Generated end

"A type for a field or a parameter. In a definition it may mention the parameter `T` and the struct `itself`."
function draw(rng::Xoshiro, known::Vector{Any}, depth::Int, itself::Vector{Any} = [])
    inner() = draw(rng, known, depth - 1, itself)
    choice = depth == 0 ? rand(rng, 1:3) : rand(rng, 1:12)
    choice == 1 && !isempty(itself) && return rand(rng, itself)
    choice <= 3 && return rand(rng, known)
    choice == 4 && return :(Tuple{$((inner() for _ in 1:rand(rng, 0:3))...)})
    choice == 5 && return :(Union{$(inner()),$(inner())})
    choice == 6 && return :(NTuple{$(rand(rng, 1:5)),VecElement{$(rand(rng, PRIMITIVES))}})
    choice == 7 && return :(NamedTuple{(:a, :b),Tuple{$(inner()),$(inner())}})
    choice == 8 && return :($(rand(rng, (Ptr, Set, Some, Val, Vector))){$(inner())})
    return isempty(PARAMETRIC) ? inner() : :($(rand(rng, PARAMETRIC)){$(inner())})
end

const PRIMITIVES = Any[Bool, Int8, Int16, Int32, Int64, Int128, Float64, Char]
const PARAMETRIC = Any[]

function define_struct!(rng::Xoshiro, known::Vector{Any}, name::Symbol)
    is_parametric, is_mutable = rand(rng, Bool), rand(rng) < 0.25
    head = is_parametric ? :($name{T}) : name
    itself = is_parametric ? Any[:T, :T, :T, head] : Any[name]
    fields = Any[:($(Symbol(:f, index))::$(draw(rng, known, 2, itself))) for index in 1:rand(rng, 0:4)]
    fields = Any[is_mutable && rand(rng) < 0.3 ? :(@atomic $field) : field for field in fields]
    # An inner constructor that leaves fields unassigned, or one that spares Julia the default ones.
    count = rand(rng) < 0.15 ? rand(rng, 0:length(fields)) : length(fields)
    constructor = :($name() = $(is_parametric ? :(new{Int}) : :new)($(fill(:nothing, count)...)))
    Core.eval(Generated, Expr(:struct, is_mutable, head, Expr(:block, fields..., constructor)))
    push!(is_parametric ? PARAMETRIC : known, invokelatest(getglobal, Generated, name))
end

function generated_types(count::Int)
    rng = Xoshiro(1)
    for bits in (24, 40, 48, 56, 72, 96, 136, 256, 512)
        name = Symbol(:Bits, bits)
        push!(PRIMITIVES, Core.eval(Generated, :(primitive type $name $bits end; $name)))
    end
    known = Any[PRIMITIVES..., Nothing, Missing, String, Any, Symbol, Type{Union{}}]
    foreach(index -> define_struct!(rng, known, Symbol(:Struct, index)), 1:400)
    types = Base.IdSet{Any}()
    while length(types) < count
        type = evaluate(draw(rng, known, 3))
        has_plain_layout(type) && push!(types, type)
    end
    return collect(types)
end

"Much quicker than `eval`."
function evaluate(@nospecialize(code))
    code isa Symbol && return getglobal(Base, code)
    code isa Expr || return code isa QuoteNode ? code.value : code
    parts = Any[evaluate(part) for part in code.args]
    return code.head === :tuple ? Core.tuple(parts...) : Core.apply_type(parts...)
end

"The constants that the server folded a function's tuple to. Those that it did not fold are SSA values."
function folded_elements(ir::Base.Compiler.IRCode)
    result = ir.stmts.stmt[end].val
    return result isa Core.SSAValue ? ir.stmts.stmt[result.id].args[2:end] : Any[result...]
end

function check(label::String, types::Vector{Any})
    folded, groups = 0, collect(Iterators.partition(types, 30))
    signatures = Any[]
    for group in groups
        body = Expr(:tuple)
        append!(body.args, Any[Expr(:call, measure, group[index]) for index in eachindex(group)])
        push!(signatures, Tuple{typeof(Core.eval(Main, :(() -> $body)))})
    end
    for (group, compiled) in zip(groups, Inferry.code_ircode_batch(signatures; progress = nothing))
        compiled isa Exception && throw(compiled)
        for (index, found) in pairs(folded_elements(first(only(compiled))))
            found isa Core.SSAValue && continue
            folded += 1
            expected = measure(group[index])
            found === expected || println("WRONG ", group[index], ": ", found, " and not ", expected)
        end
    end
    println(label, ": ", folded, " folded of ", length(types))
end

check("library", library_types())
check("generated", generated_types(10_000))
