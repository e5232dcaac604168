use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn prints_as_kubernetes_does() {
    let cases = [
        ("1.5", "1500m"),
        ("0.125", "125m"),
        (".5", "500m"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("0.1Gi", "107374182400m"),
        ("1000M", "1G"),
        ("134217728", "134217728"),
        ("3e8", "300e6"),
        ("1e0", "1e0"),
        ("1E", "1E"),
        ("0Gi", "0"),
        ("-1.5", "-1500m"),
        ("1e-20", "1e-9"),
        ("100Ei", "9223372036854775807"),
        ("1.125", "1.125"),
        ("1E3", "1E3"),
    ];
    for (text, printed) in cases {
        assert_eq!(q(text).to_string(), printed, "{text}");
    }
}

#[test]
fn views_round_away_from_zero() {
    assert_eq!(
        (
            q("400m").value(),
            q("-400m").value(),
            q("100u").milli_value()
        ),
        (1, -1, 1)
    );
    assert_eq!(
        (q("1.5Gi").value(), q("1E").milli_value()),
        (1_610_612_736, i64::MAX)
    );
    assert_eq!(q("1500u").rounded_up_to_milli().to_string(), "2m");
    assert_eq!(q("250m").as_f64(), 0.25);
}

#[test]
fn a_sum_takes_the_family_of_its_first_term_above_zero() {
    assert_eq!((q("192Mi") + q("1Gi").times(3)).to_string(), "3264Mi");
    assert_eq!((q("1M") + q("1Mi")).to_string(), "2048576");
    assert_eq!((q("0") + q("1Mi")).to_string(), "1Mi");
    assert_eq!((q("4Gi") - q("192Mi")).holds(q("1Gi")), Some(3));
}

#[test]
fn errors_say_what_to_write() {
    let cases = [
        ("512MB", "write 512Mi or 512M"),
        ("2gib", "write 2Gi"),
        ("64K", "write 64Ki or 64k"),
        ("512 Mi", "as 512Mi"),
        ("0,5", "decimal point"),
        ("Mi", "start with a number"),
        ("", "start with a number"),
        ("2cores", "the units are"),
        ("1e2147483647", "larger than"),
    ];
    for (text, advice) in cases {
        let error = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn json_may_hold_a_string_or_a_number() {
    let read: Vec<Quantity> = serde_json::from_str(r#"["1Gi", 2, 0.5]"#).unwrap();
    assert_eq!(
        serde_json::to_string(&read).unwrap(),
        r#"["1Gi","2","500m"]"#
    );
}

const VALID: &str = r"[+-]?[0-9]{1,6}(\.[0-9]{0,12})?(|n|u|m|k|M|G|T|Ki|Mi|Gi|Ti|[eE]-?[0-9])";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn printing_loses_nothing(text in VALID) {
        let canonical = q(&text).canonical();
        prop_assert_eq!(q(&canonical), q(&text));
        prop_assert_eq!(q(&text).stored(), q(&text));
    }

    #[test]
    fn suffixes_scale_exactly(number in 0..1_000_000_i64, steps in 0..=4_u32) {
        let (decimal, binary) = (DECIMAL_SUFFIXES[3 + steps as usize], BINARY_SUFFIXES[steps as usize]);
        prop_assert_eq!(q(&format!("{number}{decimal}")).value(), number * 1000_i64.pow(steps));
        prop_assert_eq!(q(&format!("{number}{binary}")).value(), number * 1024_i64.pow(steps));
    }

    #[test]
    fn subtraction_undoes_addition(a in VALID, b in VALID) {
        prop_assert_eq!(q(&a) + q(&b) - q(&b), q(&a));
    }

    #[test]
    fn any_text_is_a_quantity_or_an_error(text in r"[-+0-9.eEimKMG ,é]{0,45}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.stored(), quantity);
        }
    }
}
