//! How long the explorer takes to find and shrink each seeded flaw:
//! `cargo bench -p kelson-tests --bench explorer --profile dev`.

use std::time::Instant;

use kelson_tests::flaws::FLAWS;

fn main() {
    println!("| flaw | check | steps | seconds |\n| --- | --- | ---: | ---: |");
    for flaw in FLAWS {
        let start = Instant::now();
        let found = flaw.explorer(true).try_run().expect_err(flaw.name);
        let (steps, seconds) = (found.history().lines().count(), start.elapsed().as_secs_f64());
        println!("| {} | `{:?}` | {steps} | {seconds:.1} |", flaw.name, found.check());
    }
}
