"Concrete signatures of Base's and Core's methods that Julia compiled while it was built."
function image_signatures()
    signatures = Any[]
    Base.visit(Core.methodtable) do method
        Base.moduleroot(method.module) in (Base, Core) && isdefined(method, :source) || return
        for instance in Base.specializations(method)
            sig = instance.specTypes
            Base.object_build_id(instance) == Base.object_build_id(Base) && isdispatchtuple(sig) || continue
            match = Base._which(sig; raise = false)
            match !== nothing && match.method === method && push!(signatures, sig)
        end
    end
    return sort!(signatures; by = objectid)
end
