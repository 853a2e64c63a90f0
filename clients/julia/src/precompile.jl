# Runs while the package is precompiled, so that no call has to be compiled when it is first made.

"Fills `SYSTEM_TERMS`. The package's image is valid for one system image only, so this can be done ahead of time."
function index_system_image()
    encoder = Encoder(MODULE.terms)
    for method in all_methods([Core.methodtable])
        image_top(method) === image_top(Core) && is_latest(method) && method!(encoder, method)
    end
    remember_terms!(SYSTEM_TERMS, encoder)
    foreach(empty!, (UNBOUND_LABELS, UNBOUND_OBJECTS, ALIASES))
    return nothing
end

index_system_image()

for signature in (
    Tuple{typeof(sync)}, Tuple{typeof(sync_world),UInt}, Tuple{typeof(compile),Query}, Tuple{Type{Context}},
    Tuple{typeof(compile_batch),Query,Any}, Tuple{typeof(encode_context),Policy},
    Tuple{typeof(Core.kwcall),@NamedTuple{world::UInt},typeof(sync)}, Tuple{typeof(run_check),Query,Vector{Any},Bool},
    Tuple{typeof(run_query),Query,String,Bool}, Tuple{typeof(run_explain),Query,Int,Nothing},
    Tuple{typeof(disconnect_idle!),Endpoint}, Tuple{typeof(append_reply!),Ptr{UInt8},Csize_t,Csize_t,Connection},
    Tuple{typeof(put_number!),Bytes,Int,UInt32},
)
    precompile(signature)
end

# Julia compiles a call with keywords once for each list of them.
for (f, arguments...) in (
    (code_ircode_by_type, Type), (code_ircode_by_type, MethodInstance), (code_ircode, Any, Any),
    (return_types, Any, Any), (code_ircode_batch, Any), (check, Any, Any), (explain, Any, Any),
)
    precompile(f, arguments)
    for keywords in (
        @NamedTuple{context::Context}, @NamedTuple{world::UInt}, @NamedTuple{context::Context, world::UInt},
        @NamedTuple{world::UInt, context::Context},
    )
        precompile(NamedTuple{fieldnames(keywords)}, (Tuple{fieldtypes(keywords)...},))
        precompile(Core.kwcall, (keywords, typeof(f), arguments...))
    end
end
