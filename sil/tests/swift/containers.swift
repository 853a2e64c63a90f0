// Generic containers, constrained extensions and operators.
struct Stack<Element> {
  var items: [Element] = []
  @_transparent mutating func push(_ x: Element) { items.append(x) }
  @_transparent mutating func pop() -> Element? { return items.popLast() }
  @_transparent var top: Element? { return items.last }
  @_transparent func map<U>(_ f: (Element) throws -> U) rethrows -> [U] { var r: [U] = []; for i in items { r.append(try f(i)) }; return r }
}
extension Stack where Element: Comparable { @_transparent func best() -> Element? { return items.max() } }
extension Stack where Element == Int { @_transparent func sum() -> Int { return items.reduce(0, +) } }
@_transparent func lookup<K: Hashable, V>(_ d: [K: V], _ k: K, _ v: @autoclosure () -> V) -> V { return d[k] ?? v() }
@_transparent func swapAll<T>(_ a: inout T, _ b: inout T) { (a, b) = (b, a) }
infix operator |>: AdditionPrecedence
@_transparent func |> <A, B>(a: A, f: (A) -> B) -> B { return f(a) }
func run() {
  var s = Stack<Int>(); s.push(1); s.push(5); s.push(3)
  print(s.top!, s.best()!, s.sum(), s.map { "\($0)" }, s.pop()!)
  var t = Stack<(String, Int?)>(); t.push(("a", nil)); print(t.top!.0)
  var u = Stack<[String: Int]>(); u.push(["a": 1]); print(u.top!)
  var w = Stack<Any>(); w.push(1); w.push("x"); print(w.map { "\($0)" })
  print(lookup(["a": 1], "b", 7), lookup([1: [2]], 1, []))
  var x = "x", y = "y"; swapAll(&x, &y); print(x, y)
  print(3 |> { $0 + 1 } |> String.init)
}
run()
