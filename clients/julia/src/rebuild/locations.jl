# Builds an `IRCode`'s debug information from a body's sites.
#
# Julia gives each level of inlining a table. A row is (a statement of that level's method, the table of the call that
# was inlined there, a row of that table). The method's own debug information then gives the statement's line.
# A generated body has none in this process unless its generator is run, so its rows give the method's first line.

mutable struct Level
    const method::Method
    const rows::Vector{Int32}
    # The tables of the calls that were inlined here. They are made last to first, since each holds those inside it.
    const edges::Vector{Core.DebugInfo}
    # Which of the enclosing level's edges this is, or 0 if no statement came from it.
    edge::Int32
    edge_count::Int32
end

has_statement_lines(method::Method) = !isdefined(method, :generator) && isdefined(method, :debuginfo)

position(method::Method, statement::UInt32) = has_statement_lines(method) ? statement % Int32 : method.line

line_table(method::Method) = has_statement_lines(method) ? method.debuginfo : nothing

function debug_info(decoder::Decoder, instance::MethodInstance, body::Body)
    calls = body.inlined_calls
    top = Level(instance.def::Method, Vector{Int32}(undef, 3 * length(body.ops)), Core.DebugInfo[], 0, 0)
    levels = Vector{Level}(undef, length(calls) ÷ 3 + 1)
    levels[1] = top
    for index in eachindex(body.ops)
        site, statement, edge, row = Int(entry(body.sites, index)), entry(body.statements, index), Int32(0), Int32(0)
        while site > 0
            level = level!(levels, decoder, calls, site)
            row = add_row!(level.rows, position(level.method, statement), edge, row)
            outer = Int(calls[3site-2])
            outer < site || bad_reply("has a call that was inlined into itself")
            level.edge == 0 && (level.edge = level!(levels, decoder, calls, outer).edge_count += Int32(1))
            site, statement, edge = outer, calls[3site-1], level.edge
        end
        top.rows[3index-2], top.rows[3index-1], top.rows[3index] = position(top.method, statement), edge, row
    end
    for site in length(levels)-1:-1:1
        isassigned(levels, site + 1) || continue
        level, outer = levels[site+1], levels[calls[3site-2]+1]
        resize!(outer.edges, outer.edge_count)[level.edge] = finish_level(level)
    end
    stream = CC.DebugInfoStream(top.rows)
    stream.def, stream.linetable, stream.edges = instance, line_table(top.method), top.edges
    return stream
end

function level!(levels::Vector{Level}, decoder::Decoder, calls::Vector{UInt32}, site::Int)
    isassigned(levels, site + 1) && return levels[site+1]
    callee = term_at(decoder, calls[3site])
    method = value(decoder, callee.kind == KIND.INSTANCE ? child(decoder, callee, 1) : calls[3site])::Method
    return levels[site+1] = Level(method, Int32[], Core.DebugInfo[], 0, 0)
end

function add_row!(rows::Vector{Int32}, statement::Int32, edge::Int32, row::Int32)
    repeated = !isempty(rows) && rows[end-2] == statement && rows[end-1] == edge && rows[end] == row
    repeated || push!(rows, statement, edge, row)
    return (length(rows) ÷ 3) % Int32
end

function finish_level(level::Level)
    (; method, rows) = level
    packed = @ccall jl_compress_codelocs(0::Int32, rows::Any, (length(rows) ÷ 3)::Int)::Ref{String}
    return Core.DebugInfo(method, line_table(method), Core.svec(level.edges...), packed)
end
