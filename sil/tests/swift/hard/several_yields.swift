// A coroutine that yields in two places, and a generic parameter that hides a type.
struct Pair {
  var a = 1, b = 2
  subscript(first: Bool) -> Int {
    @_transparent get { return first ? a : b }
    @_transparent _modify { if first { yield &a } else { yield &b } }
  }
}
struct Item { var n = 3 }
@_transparent func fresh() -> Int { return Item().n }
func count<Item>(_ items: [Item]) -> Int { return items.count + fresh() }
func run() {
  var p = Pair()
  p[true] += 10
  print(p.a, count(["x"]))
}
run()
