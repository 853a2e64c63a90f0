// The library's generic operators, at concrete types and in generic callers.
@_transparent func mid<T: BinaryInteger>(_ a: T, _ b: T) -> T { return a + (b - a) / 2 }
@_transparent func lerp<T: BinaryFloatingPoint>(_ a: T, _ b: T, _ t: T) -> T { return a + (b - a) * t }
@_transparent func bits<T: FixedWidthInteger>(_ x: T) -> T.Magnitude { return x.magnitude &+ T.Magnitude(T.bitWidth) }
@_transparent func eq<T: Equatable>(_ a: T?, _ b: T?) -> Bool { return a == b }
@_transparent func zipSum<A: Sequence, B: Sequence>(_ a: A, _ b: B) -> Int where A.Element == Int, B.Element == A.Element { var s = 0; for (x, y) in zip(a, b) { s += x * y }; return s }
@_transparent func size<T>(_: T.Type) -> Int { return MemoryLayout<T>.stride }
struct V: Equatable, Hashable { var x: Double, y: Double; @_transparent static func + (a: V, b: V) -> V { V(x: a.x + b.x, y: a.y + b.y) }
  @_transparent static prefix func - (a: V) -> V { V(x: -a.x, y: -a.y) } }
struct Opts: OptionSet { let rawValue: UInt8; static let a = Opts(rawValue: 1), b = Opts(rawValue: 2) }
func gen<T: FixedWidthInteger>(_ x: T) -> T { return mid(x, x &* 3) + T(bits(x)) + (x > 3 && x < 100 ? 1 : 0) }
func run() {
  print(mid(2, 10), mid(UInt8(2), 9), lerp(1.0, 2.0, 0.5), lerp(Float(1), 3, 0.5), bits(-4), bits(Int16(3)))
  print(eq(1, nil), eq("a", "a"), eq(V(x: 1, y: 2) + -V(x: 1, y: 1), V(x: 0, y: 1)))
  print(zipSum([1, 2], [3, 4]), size(V.self), size((Int, Bool).self), size(Any.self), gen(5), gen(UInt32(7)))
  let o: Opts = [.a, .b]; print(o.contains(.a), numericCast(5) as UInt8, Character("a") < "b", Int32(1) << Int8(3))
}
run()
