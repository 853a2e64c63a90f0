// `??` over tuples, objects and generic values, whose autoclosures pass through thunks.
final class Item { let n: Int; init(_ n: Int) { self.n = n }; deinit { print("item \(n)") } }
func either<T>(_ a: T?, _ b: T) -> T { return a ?? b }
func run(_ pair: (Int, String)?, _ nested: Int??, _ item: Item?) {
  print((pair ?? (1, "one")).1)
  print((nested ?? 5) ?? 6, (nested ?? nil) ?? item?.n ?? -1)
  print((item ?? Item(9)).n)
  print(either(item, Item(10)).n)
  print(pair == nil, item != nil)
}
run(nil, nil, nil)
run(nil, .some(nil), Item(3))
run((2, "two"), 8, Item(1))
