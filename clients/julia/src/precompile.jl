# Runs while the package is precompiled, so that no call has to be compiled when it is first made.

"Fills `SYSTEM_TERMS`. The package's image is valid for one system image only, so this can be done ahead of time."
function index_system_image()
    encoder = Encoder(MODULE.terms)
    for method in all_methods([Core.methodtable])
        image_top(method) === image_top(Core) && is_latest(method) && method!(encoder, method)
    end
    remember_terms!(SYSTEM_TERMS, encoder)
    empty!(UNBOUND_LABELS)
    empty!(UNBOUND_OBJECTS)
    return nothing
end

index_system_image()

precompile(sync, ())
precompile(sync_world, (UInt,))
precompile(compile, (Query,))
precompile(compile_batch, (Query, Any))
precompile(encode_context, (Policy,))
precompile(code_ircode_by_type, (Type,))
