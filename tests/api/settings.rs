//! Settings, as people type them.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use roving::settings::Source;
use roving::{Error, ErrorKind, Runtime, Settings, ThreadLevel};
use roving_test_support::Draws;

use crate::support::*;

fn with(name: &str, text: &str) -> Result<Settings, Error> {
    Settings::with_overrides([(name, text)])
}

fn stack_size(text: &str) -> usize {
    with("ROVING_STACK_SIZE", text).unwrap().stack_size.value
}

fn time(text: &str) -> Duration {
    with("ROVING_OFFLOAD_IDLE", text).unwrap().offload_idle.value
}

#[test]
fn the_usual_spellings_agree() {
    for text in ["65536", "64k", "64K", "64KiB", "64 kB", " 64 kb\n", "65_536 bytes", "0.0625M", ".0625 MiB"] {
        assert_eq!(stack_size(text), 65536, "{text:?}");
    }
    for text in ["0.5", ".5", "500ms", "500 MS", "0.5s", "0.50 seconds", "500000us", "500000µs"] {
        assert_eq!(time(text), Duration::from_millis(500), "{text:?}");
    }
}

fn spelt_size() -> impl Strategy<Value = (String, usize)> {
    let units = select(&[("k", 1 << 10), ("kb", 1 << 10), ("kib", 1 << 10), ("m", 1 << 20), ("mib", 1 << 20)]);
    (32..100_000_usize, units).prop_flat_map(|(quarters, (unit, scale))| {
        (sloppy(&[&(quarters as f64 / 4.0).to_string(), unit]), Just(quarters * scale / 4))
    })
}

fn spelt_time() -> impl Strategy<Value = (String, Duration)> {
    let units = select(&[("", 1000), ("s", 1000), ("ms", 1), ("min", 60_000), ("h", 3_600_000)]);
    (0..10_000_000_u64, units).prop_flat_map(|(thousandths, (unit, micros))| {
        let number = format!("{}.{:03}", thousandths / 1000, thousandths % 1000);
        (sloppy(&[&number, unit]), Just(Duration::from_micros(thousandths * micros)))
    })
}

fn spelt_level() -> impl Strategy<Value = (String, ThreadLevel)> {
    (0..4_usize, 0..3_usize).prop_flat_map(|(number, form)| {
        let name = ["single", "funneled", "serialized", "multiple"][number];
        (sloppy(&[[name, &format!("mpi_thread_{name}"), &number.to_string()][form]]), Just(ThreadLevel::ALL[number]))
    })
}

proptest! {
    #[test]
    fn any_quantity_reads_exactly_in_any_case_and_spacing(size in spelt_size(), duration in spelt_time()) {
        prop_assert_eq!(stack_size(&size.0), size.1);
        prop_assert_eq!(time(&duration.0), duration.1);
    }

    #[test]
    fn thread_levels_go_by_name_constant_or_number((text, level) in spelt_level()) {
        let setting = with("ROVING_THREAD_LEVEL", &text).unwrap().thread_level;
        prop_assert_eq!(setting.explicit(), Some(&level));
    }
}

#[test]
fn signals_are_taken_by_name_or_number_unless_they_are_fatal() {
    let read = |text| with("ROVING_DUMP_SIGNAL", text).map(|all| all.dump_signal.value);
    for (text, number) in [("SIGUSR2", libc::SIGUSR2), ("3", libc::SIGQUIT), ("rtmin+2", libc::SIGRTMIN() + 2)] {
        assert_eq!(read(text).unwrap().unwrap().number(), number);
    }
    assert_eq!(read("off"), Ok(None));
    for text in ["KILL", "9", "SEGV", "RTMIN+99", "-1", "SIG"] {
        assert_mentions(read(text).unwrap_err(), &["ROVING_DUMP_SIGNAL", "USR1"]);
    }
}

#[test]
fn a_bad_value_names_the_setting_and_what_it_accepts() {
    let cases: [(&str, &str, &[&str]); 5] = [
        ("ROVING_WORKERS", "1 to 4096", &["0", "-1", "2.5", "two", "4097", "1 2", ""]),
        ("ROVING_STACK_SIZE", "64KiB", &["64", "-64k", "k", ".", "64q", "1.2.3M", "6 4k", "1e6", "18014398509482048k"]),
        ("ROVING_OFFLOAD_IDLE", "500ms", &["-1", "soon", "nan", "inf", "1,5", "99999999999999999999h"]),
        ("ROVING_THREAD_LEVEL", "funneled", &["4", "1024", "mpi_thread_", "mpi_thread_1", "multi"]),
        ("ROVING_GUARD", "^a,b", &["^", "a b", "a,^b", "^^a", "a=", "=3", "a=high", "^a=3", "^a,^b=3"]),
    ];
    for (name, accepted, texts) in cases {
        for text in texts {
            let error = with(name, text).expect_err(text);
            assert_eq!(error.kind(), ErrorKind::BadSetting);
            assert_mentions(error, &[name, &format!("{text:?}"), accepted]);
        }
    }
}

#[test]
fn any_text_is_refused_by_name_or_survives_being_shown_and_read_again() {
    const DIGITS: &str = "999999999999999999999999999999999999999";
    let pieces =
        select(&["0", "1", "64", DIGITS, ".", "_", " ", "k", "M", "s", "é", "-", "+", ",", "^", "=", "ult", "\0"]);
    let (jumble, mut draws) = (vec(pieces, 0..7), Draws::seeded());
    let mut accepted = 0;
    for (index, row) in Settings::from_env().unwrap().rows().iter().enumerate() {
        for _ in 0..1000 {
            let text = draws.draw(&jumble).concat();
            match with(row.name, &text).map(|settings| settings.rows().swap_remove(index).value) {
                Err(error) => assert_mentions(error, &[row.name, row.accepts]),
                Ok(roving::settings::Value::Unset) => {}
                Ok(value) => {
                    accepted += 1;
                    assert_eq!(with(row.name, &value.to_string()).unwrap().rows()[index].value, value, "{text:?}");
                }
            }
        }
    }
    assert!(accepted > 100);
}

#[test]
fn the_builder_comes_before_the_environment_and_that_before_the_default() {
    isolated(&["ROVING_WORKERS=nonsense ROVING_STACK_SIZE=1m ROVING_THREAD_LEVEL="], || {
        let runtime = Runtime::builder().workers(7).workers(2).start().unwrap();
        let Settings { workers, stack_size, thread_level, .. } = runtime.settings();
        assert_eq!((workers.value, workers.source), (2, Source::Builder));
        assert_eq!((stack_size.value, stack_size.source), (1 << 20, Source::Environment));
        assert_eq!((thread_level.value, thread_level.explicit()), (ThreadLevel::Multiple, None));
    });
}

#[test]
fn the_builder_refuses_an_unknown_name_with_the_nearest() {
    let error = Runtime::builder().set("stacksize", "64k").start().unwrap_err();
    assert_mentions(error, &["stacksize", "ROVING_STACK_SIZE"]);
}

#[test]
fn an_unknown_variable_draws_one_warning() {
    let start_twice = || (0..2).for_each(|_| drop(Runtime::new().unwrap()));
    observed(&["ROVING_WORKER=2"], start_twice, |ended| {
        ended.assert_completed();
        assert_eq!(ended.output.matches("ROVING_WORKER is not a setting; the nearest is ROVING_WORKERS").count(), 1);
    });
}
