module WriteThroughFoldedConstantDropped
# A mutable constant that is reached through a folded call (`M.NAME`, an accessor) is shared: writes must stay.
module Stats
const HITS = Ref(0)
const ENABLED = Ref(false)
end
const COUNT = Ref(0)
counter() = COUNT
hit!() = (Stats.HITS[] += 1; nothing)
enable!(on) = (Stats.ENABLED[] = on; nothing)
bump!() = (counter()[] += 1; nothing)
qualified() = (before = Stats.HITS[]; hit!(); Stats.HITS[] - before)
flag(on) = (Stats.ENABLED[] = !on; enable!(on); Stats.ENABLED[])
accessor() = (before = COUNT[]; bump!(); COUNT[] - before)
calls() = Any[(qualified,), (flag, true), (accessor,)]
end
