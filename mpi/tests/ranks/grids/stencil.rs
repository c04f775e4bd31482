//! The stencil example's own code.

#[path = "../../../examples/stencil/main.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod example;

use std::fs;

use super::Folder;
use crate::support::on_runtime;

#[test]
fn the_stencil_restarts_on_any_number_of_ranks() {
    let folder = Folder::new("stencil");
    let path = folder.0.join("checkpoint");
    for (ranks, total) in [(2, 2), (1, 4), (8, 6), (3, 8)] {
        on_runtime(folder.job(ranks), |world| assert_eq!(example::simulate(world, 2, &path).unwrap(), total));
    }
    on_runtime(folder.job(2), |world| {
        if world.rank() == 0 {
            let mut bytes = fs::read(&path).unwrap();
            bytes[800] ^= 1;
            fs::write(&path, bytes).unwrap();
        }
        assert_eq!(example::simulate(world, 0, &path).unwrap_err().to_string(), "1 cells differ from the serial run");
    });
}
