// Each copy of a callee that opens an existential needs archetypes of its own.
protocol Named { var name: String { get } }
protocol Counted: AnyObject { func bump() -> Int }
extension Named { @_transparent func greeting() -> String { return "hello " + name } }
struct Cat: Named { var name: String { return "cat" } }
final class Dog: Named, Counted {
  var n = 0
  var name: String { return "dog" }
  func bump() -> Int { n += 1; return n }
  deinit { print("dog \(n)") }
}
@_transparent func greet(_ x: any Named) -> String { return x.greeting() }
@_transparent func twice(_ x: any Counted) -> Int { return x.bump() + x.bump() }
@_transparent func both(_ x: any Named, _ y: any Named) -> String { return greet(x) + ", " + greet(y) }
@_transparent func cast<T, U>(_ x: T, _ u: U.Type) -> U? { return x as? U }
func run() {
  let dog = Dog()
  print(both(Cat(), dog), both(dog, Cat()))
  print(twice(dog), twice(dog))
  print(cast(dog as Any, (any Named).self)?.name ?? "none", cast(3, String.self) ?? "none")
}
run()
