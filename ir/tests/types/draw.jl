# Seeded sources of types: Base's methods and specialisations, and a generator.

const PLAIN = Any[Int, Int, Float64, Bool, String, Nothing, Integer, Real, Signed, Any, Any, DataType, UnionAll]
const HEADS = Any[Vector, Vector, AbstractVector, Ref, Ptr, Type, Pair, AbstractDict, Dict]

"""
Tries to make a type. Julia refuses some, such as `Tuple{Union{}}`.

It is a macro because a closure that captures a type is compiled again for each type.
"""
macro attempt(otherwise::Any, make::Expr)
    quote
        try
            made = $(esc(make))
            is_half_made(made) ? $(esc(otherwise)) : made
        catch error
            error isa Union{TypeError,ErrorException,StackOverflowError} || rethrow()
            $(esc(otherwise))
        end
    end
end

"A type whose field types Julia once refused stays in its cache, and crashes it when put in a tuple."
is_half_made(ty::Any)::Bool = isconcretetype(ty) && !isdefined(ty, :types)

function generate(rng::Xoshiro, depth::Int, scope::Vector{Any} = [])::Any
    inner() = generate(rng, depth - 1, scope)
    form = depth <= 0 ? 0 : rand(rng, 0:9)
    @attempt Int begin
        if form <= 1
            rand(rng, !isempty(scope) && rand(rng) < 0.7 ? scope : PLAIN)
        elseif form <= 3
            head = rand(rng, HEADS)
            head.body isa UnionAll ? head{inner(),inner()} : head{rand(rng) < 0.03 ? Union{} : inner()}
        elseif form == 4
            Union{inner(),inner()}
        elseif form <= 7
            generate_tuple(rng, depth, scope)
        else
            upper = rand(rng, Bool) ? Any : generate(rng, min(depth - 1, 1), scope)
            variable = TypeVar(:T, rand(rng) < 0.1 && !Base.has_free_typevars(upper) && Int <: upper ? Int : Union{}, upper)
            UnionAll(variable, generate(rng, depth, Any[scope; variable]))
        end
    end
end

function generate_tuple(rng::Xoshiro, depth::Int, scope::Vector{Any})::Any
    elements = Any[generate(rng, depth - 1, scope) for _ in 1:rand(rng, 0:3)]
    form = isempty(elements) ? 9 : rand(rng, 0:9)
    form > 2 && return Tuple{elements...}
    repeated, count = pop!(elements), TypeVar(:N)
    form > 0 && return Tuple{elements...,Vararg{repeated}}
    rand(rng, Bool) && pushfirst!(elements, Array{Int,count})
    UnionAll(count, Tuple{elements...,Vararg{repeated,count}})
end

"`ty` with some parts changed, mostly to larger ones. Equal parts may become the same one of `variables`."
function loosen(rng::Xoshiro, ty::Any, variables::Vector{Any}, invariant::Bool = false)::Any
    form = rand(rng, 0:15)
    @attempt ty begin
        if ty isa Core.TypeofVararg
            isdefined(ty, :T) ? Vararg{loosen(rng, ty.T, variables, invariant)} : ty
        elseif !(ty isa Type)
            ty
        elseif form <= 2 && !isempty(variables)
            variables[mod1(ty isa DataType && rand(rng) < 0.8 ? sizeof(ty.name.name) : form, length(variables))]
        elseif form == 3 && (!invariant || rand(rng) < 0.2)
            Union{ty,generate(rng, 1, variables)}
        elseif ty isa Union
            Union{loosen(rng, ty.a, variables, invariant),loosen(rng, ty.b, variables, invariant)}
        elseif ty isa UnionAll
            UnionAll(ty.var, loosen(rng, ty.body, variables, invariant))
        elseif !(ty isa DataType) || Base.iskindtype(ty)
            ty
        elseif form <= 6 && !invariant && ty.name !== Tuple.name
            form == 6 ? ty.name.wrapper : loosen(rng, supertype(ty), variables)
        elseif isempty(ty.parameters)
            ty
        elseif form <= 9 && !invariant && ty.name !== Tuple.name && ty.parameters[1] isa Type
            bounded = TypeVar(:B, loosen(rng, ty.parameters[1], variables))
            UnionAll(bounded, ty.name.wrapper{bounded,ty.parameters[2:end]...})
        else
            inside = invariant || ty.name !== Tuple.name
            ty.name.wrapper{Any[loosen(rng, parameter, variables, inside) for parameter in ty.parameters]...}
        end
    end
end

function generalise(rng::Xoshiro, ty::Any)::Any
    variables = Any[TypeVar(:S, rand(rng) < 0.8 ? Any : rand(rng, PLAIN)) for _ in 1:rand(rng, 0:2)]
    body = loosen(rng, ty, variables)
    for variable in variables
        body = UnionAll(variable, body)
    end
    body
end

"Argument types as inference meets them: `signature` with some arguments less well known."
function blur(rng::Xoshiro, signature::Any, others::Vector{Any})::Any
    signature isa DataType || return signature
    arguments = Any[signature.parameters...]
    for at in 2:length(arguments)
        argument, form = arguments[at], rand(rng, 0:7)
        argument isa DataType && !Base.iskindtype(argument) || continue
        arguments[at] = form == 0 ? Any :
            form == 1 ? Union{argument,rand(rng, others)} :
            form == 2 ? supertype(argument) :
            form == 3 ? argument.name.wrapper : argument
    end
    length(arguments) > 1 && rand(rng) < 0.05 && (arguments[end] = Vararg{Base.unwrapva(arguments[end])})
    Tuple{arguments...}
end

"The signatures of one function's methods, and the ones that they have been specialised for."
struct Family
    methods::Vector{Any}
    calls::Vector{Any}
end

function families()::Vector{Family}
    found, order = IdDict{Any,Family}(), Family[]
    Base.visit(Core.methodtable) do method
        root = Base.moduleroot(method.module)
        root === Base && Base.unwrap_unionall(method.sig) isa DataType || return
        callee = Base.unwrap_unionall(Base.unwrapva(Base.unwrap_unionall(method.sig).parameters[1]))
        callee isa DataType || return
        family = get!(() -> push!(order, Family([], []))[end], found, callee.name)
        push!(family.methods, method.sig)
        for instance in Base.specializations(method)
            Base.has_free_typevars(instance.specTypes) || push!(family.calls, instance.specTypes)
        end
    end
    filter(family -> !isempty(family.calls), order)
end

"A type without unions, `where`s or abstract parts, which is often a subtype of `ty`."
function specimen(rng::Xoshiro, ty::Any, leaves::Vector{Any})::Any
    @attempt Int begin
        if ty isa Union
            specimen(rng, rand(rng, Base.uniontypes(ty)), leaves)
        elseif ty isa UnionAll
            upper = ty.var.ub
            value = ty.var.name === :N ? rand(rng, 0:2) : rand(rng) < 0.3 ? upper : specimen(rng, upper, leaves)
            specimen(rng, ty{value}, leaves)
        elseif !(ty isa DataType)
            Int
        elseif ty.name === Tuple.name
            elements = Any[]
            for element in ty.parameters, _ in 1:(Base.isvarargtype(element) ? rand(rng, 0:2) : 1)
                push!(elements, specimen(rng, Base.unwrapva(element), leaves))
            end
            Tuple{elements...}
        elseif Base.iskindtype(ty)
            Type{ty === DataType ? Int : ty === UnionAll ? Vector : ty === Union ? Union{Int,Nothing} : Union{}}
        elseif !isabstracttype(ty) || Base.isType(ty)
            ty
        elseif (below = get(IMPLEMENTATIONS, ty.name, nothing)) !== nothing
            below{ty.parameters...}
        else
            first_below(circshift(leaves, rand(rng, 1:length(leaves))), ty)
        end
    end
end

function first_below(types::Vector{Any}, above::Any)::Any
    for ty in types
        ty <: above && return ty
    end
    types[1]
end

function first_above(types::Vector{Any}, below::Any)::Any
    for ty in types
        below <: ty && return ty
    end
    types[1]
end

const IMPLEMENTATIONS = IdDict{Any,Any}(
    Base.typename(above) => below for (above, below) in Any[(AbstractArray, Array), (Ref, Ptr), (AbstractDict, Dict)]
)
