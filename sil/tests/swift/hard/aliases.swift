// Aliases and associated types that stand for functions, metatypes and existentials.
protocol P {}
extension Int: P {}
protocol Maker { associatedtype Made; func make() -> Made }
struct Adder: Maker { func make() -> (Int) -> Int { return { $0 + 1 } } }
typealias Step = (Int) -> Int
typealias Kind = Int.Type
typealias Anything = any P
@_transparent func same<T>(_ x: T) -> T { let y = x; return y }
@_transparent func name<T>(_ x: T) -> String { return "\(T.self)" }
@_transparent func made<M: Maker>(_ m: M) -> M.Made { let v = m.make(); return v }
@_transparent func head<C: Collection>(_ c: C) -> C.Element { let v = c[c.startIndex]; return v }
func run(_ step: @escaping Step, _ kind: Kind, _ thing: Anything, _ steps: [Step]) {
  print(same(step)(1), same(kind), name(thing), made(Adder())(2), head(steps)(3))
}
run({ $0 * 2 }, Int.self, 1, [{ $0 - 1 }])
