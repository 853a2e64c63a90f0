// Generic parameters with associated types, also of an outer generic type and of a generic caller.
protocol Source { associatedtype Value; func next() -> Value }
struct Numbers: Source { func next() -> Int { return 4 } }
struct Echo<Value>: Source { let value: Value; func next() -> Value { return value } }
@_transparent func pull<S: Source>(_ s: S) -> S.Value { let v = s.next(); return v }
@_transparent func firstOf<C: Collection>(_ c: C) -> C.Element? { return c.isEmpty ? nil : c[c.startIndex] }
@_transparent func total<S: Sequence>(_ s: S) -> Int where S.Element == Int {
  var sum = 0
  for x in s { sum += x }
  return sum
}
struct Shelf<T> {
  var items: [T]
  @_transparent func paired<U>(_ u: U) -> (T, U) { return (items[0], u) }
}
func relay<T: Source>(_ t: T) -> T.Value { return pull(t) }
func swapped<T, U>(_ shelf: Shelf<U>, _ t: T) -> (U, T) { return shelf.paired(t) }
func run() {
  print(pull(Numbers()), pull(Echo(value: "echo")), relay(Numbers()))
  print(firstOf([7, 8])!, firstOf("text")!, firstOf([Int]()) == nil)
  print(total([1, 2, 3]), total(1...10))
  print(Shelf(items: ["a"]).paired(2.5), swapped(Shelf(items: [1]), "b"))
}
run()
