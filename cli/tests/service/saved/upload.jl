# Uploads one small module with the Julia client's own exporter, and prints its world. It needs nothing but `Core`, so the
# saved databases hold none of Julia's code.

using Inferry: Inferry as I

include_string(Main, """
baremodule Saved
const mul = Core.Intrinsics.mul_int
const K = 1234
abstract type Shape end
struct Cell{T} <: Shape
    x::T
end
scale(c::Cell{Int64}) = mul(getfield(c, :x), K)
scale(::Shape) = 0
function total(x::Int64, twice::Bool)
    y = scale(Cell{Int64}(x))
    twice ? mul(y, 2) : y
end
end
""", "saved.jl")

images, counter = I.Images(), Base.get_world_counter()
changes = I.Changes(I.ModuleWriter(), images, I.Contents(), counter, I.Named[])
(; writer) = changes
I.name!(writer.encoder, Saved)
I.add_methods!(writer, Method[m for m in I.all_methods(images.tables) if m.module === Saved && m.name in (:scale, :total, :Cell)])
let done = 0
    while done < length(writer.encoder.mentioned)
        object = writer.encoder.mentioned[done += 1]
        (I.provides(images, object) || object === Main) && continue
        I.define!(changes, object)
    end
end
source = I.Bytes()
I.put_bytes!(source, I.MODULE_SOURCE.module, I.module_message(writer))
I.put_string!(source, I.MODULE_SOURCE.hint, "julia-saved")
println(I.create_world(I.Server(ENV["INFERRY_URL"], get(ENV, "INFERRY_TOKEN", "")), "", [source]))
