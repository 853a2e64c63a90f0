// Coroutines that are ended on several paths, aborted by a throw, nested, and generic.
struct Failure: Error {}
final class Node { var weight = 1; var inner = Grid(cells: [1, 2]); deinit { print("node \(weight)") } }
struct Grid {
  var cells: [Int]
  subscript(i: Int) -> Int {
    @_transparent get { print("read"); return cells[i] }
    @_transparent _modify { var copy = cells[i]; defer { print("left") }; yield &copy; cells[i] = copy }
  }
}
struct Holder<T> {
  var stored: T
  var value: T {
    @_transparent get { return stored }
    @_transparent _modify { yield &stored }
  }
}
func change<T>(_ x: inout Int, _ by: T, _ fail: Bool) throws { x += 5; if fail { throw Failure() } }
func run(_ fail: Bool) {
  var grid = Grid(cells: [1, 2, 3])
  var holder = Holder(stored: grid)
  let node = Node()
  do {
    try change(&grid[0], "a", false)
    try change(&holder.value[1], 2.0, fail)
    try change(&node.inner[1], node, fail)
  } catch { print("failed") }
  for i in 0..<3 { grid[i] *= 2; node.weight += grid[i] }
  print(grid.cells, holder.value.cells, node.inner.cells)
}
run(false)
run(true)
