//! `fobo check`.

use crate::support::{CommandOutput, TestDirectory};

/// Checks x² + y³, whose program adds `rest` to its result, given the derivatives gx and gy.
fn check(directional: bool, rest: &str, arguments: &str) -> CommandOutput {
    let directory = TestDirectory::new();
    let rest = rest.replace('"', "\\\"");
    let program = format!(
        r#"BEGIN {{ gx = 2*x; gy = 3*y^2; printf "{{\"value\": %.17g{rest}}}", x^2 + y^3{arguments} }}"#
    );
    directory.write("f.awk", program);
    let (flag, direction) = match directional {
        true => ("--directional", "-v u={direction.x} -v w={direction.y}"),
        false => ("", ""),
    };
    let awk = format!("awk -v x={{x}} -v y={{y}} {direction} -f f.awk");
    directory.run_shell(&format!("fobo check -p x=-1..1 -p y=1..9:log {flag} -- {awk}"))
}

const GRADIENT: &str = r#", "gradient": {"x": %.17g, "y": %.17g}"#;

#[test]
fn correct_gradient_passes() {
    check(false, GRADIENT, ", gx, gy").assert_success().assert_contains("every derivative agrees");
}

#[test]
fn incorrect_partial_derivative_is_named() {
    let output = check(false, GRADIENT, ", gx, -gy").assert_exit_code(1).assert_contains("along y");
    assert!(!output.stdout.contains("along x"));
}

#[test]
fn directional_derivative_is_checked() {
    check(true, r#", "slope": %.17g"#, ", u*gx + w*gy").assert_success();
    check(true, r#", "slope": %.17g"#, ", 2*(u*gx + w*gy)")
        .assert_exit_code(1)
        .assert_contains("the direction");
}

#[test]
fn missing_derivatives_are_an_error() {
    check(false, "", "").assert_refused("no derivative");
    TestDirectory::new()
        .run_shell("fobo check -p x=0..1 --at x=0.25 -- false")
        .assert_refused("0.25");
}
