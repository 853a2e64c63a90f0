// Opening and making existentials, and casts, in generic callees.
protocol Animal { associatedtype Food: CustomStringConvertible; static var legs: Int { get }; init(); func eat() -> Food }
struct Cow: Animal { static var legs: Int { 4 }; func eat() -> String { "grass" } }
final class Bird: Animal { static var legs: Int { 2 }; init() {}; func eat() -> Int { 3 }; deinit { print("bird") } }
extension Animal { @_transparent func menu() -> String { return eat().description + "\(Self.legs) \(Food.self)" }
  @_transparent static func born() -> Self { return Self() } }
@_transparent func anyMenu(_ a: any Animal) -> String { return a.menu() }
@_transparent func legs(_ t: any Animal.Type) -> Int { return t.legs + t.born().menu().count }
@_transparent func erase<T>(_ x: T) -> Any { return x }
@_transparent func eraseP<T: Animal>(_ x: T) -> any Animal { return x }
@_transparent func asError<E: Error>(_ e: E) throws { throw e }
@_transparent func obj<T: AnyObject>(_ x: T) -> AnyObject { return x }
@_transparent func isA<T>(_ x: Any, _: T.Type) -> Bool { return x is T }
@_transparent func force<T>(_ x: Any) -> T { return x as! T }
struct E: Error {}
func run() {
  for a in [Cow(), Bird()] as [any Animal] { print(anyMenu(a), legs(type(of: a))) }
  print(erase(1), erase(erase("s")), erase(Cow() as any Animal), eraseP(Cow()).menu(), erase(Int?.none))
  do { try asError(E()) } catch { print(error) }
  do { try asError(E() as any Error) } catch { print(error) }
  print(obj(Bird()), obj(obj(Bird())), isA(1, Int.self), isA(Cow(), (any Animal).self), isA(1, Any.self), isA(1, AnyObject.self))
  let n: Int = force(3); let c: any Animal = force(Cow()); print(n, c.menu())
}
run()
