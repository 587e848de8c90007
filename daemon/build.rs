//! Links the binary at a fixed address. A session starts it three times, and a hook once for each event;
//! relocating it would cost 3 ms every time. Its libraries, heap and stacks are still randomised.

fn main() {
    println!("cargo::rerun-if-env-changed=LOCKMOUNT_PIE");
    let is_glibc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    if is_glibc && std::env::var_os("LOCKMOUNT_PIE").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
