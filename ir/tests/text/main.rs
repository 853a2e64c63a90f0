mod world;
#[test]
fn prelude() {
    let w = world::World::root();
    let d = w.accept(inferry_ir::PRELUDE);
    let t = inferry_ir::print_module(&w.universe, &w, &d);
    assert_eq!(t, inferry_ir::print_module(&w.universe, &w, &w.accept(&t)));
    world::World::with_prelude();
}
