//! Links the binary at a fixed address. It starts for every session and every hook event, and
//! relocating it would cost 3 ms each time. Its libraries, heap and stacks are still randomised.

fn main() {
    println!("cargo::rerun-if-env-changed=LOCKMOUNT_PIE");
    let is_glibc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|it| it == "gnu");
    if is_glibc && std::env::var_os("LOCKMOUNT_PIE").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
