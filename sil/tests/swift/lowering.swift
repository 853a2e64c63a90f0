// Generic arguments whose lowered types differ from how they are written.
protocol Marker {}
extension Int: Marker {}
@_transparent func same<T>(_ x: T) -> T { let y = x; return y }
@_transparent func wrapped<T>(_ x: T) -> (T?, [T]) { let y: T? = x; return (y, [x]) }
@_transparent func name<T>(_ x: T) -> String { return "\(T.self) \([T].self) \(type(of: x))" }
@_transparent func through<A, B>(_ f: (A) -> B, _ a: A) -> B { return f(a) }
typealias Count = Int
func fail(_ x: Int) throws -> Int { return x }
func run() {
  print(same({ (a: Int, b: String) -> String in b + String(a) })(1, "x"))
  print(same(4 as Count), same(Count.self), same(Optional(fail)) == nil)
  print(same(({ 1 }, Int.self)).0(), try! same(fail)(3))
  print(wrapped({ (x: inout Int) in x += 1 }).1.count, wrapped(String.self).0!)
  print(name(1 as any Marker), name(Int.self as any Marker.Type), name((any Marker).self), name({ 1 }))
  print(name(1 as any Marker & Sendable), name((a: 1, b: 2.0)), name(()))
  print(through({ (p: (Int, Int)) in p.0 }, (5, 6)))
}
run()
