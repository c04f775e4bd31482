//! Component selection.

use std::cell::RefCell;
use std::rc::Rc;

use proptest::prelude::*;
use roving::component::{Choice, ComponentList, Family, Outcome};
use roving::{Error, ErrorKind};

use crate::support::*;

/// A name, a priority, and whether it is usable.
type Component = (&'static str, i32, bool);

const COMPONENTS: [Component; 5] =
    [("ofi", 30, true), ("shm", 30, true), ("tcp", 10, true), ("ucx", 50, false), ("self", -5, true)];

/// Selects, and returns what was initialised and finalised up to then.
fn select(components: &[Component], list: &str) -> (Result<Choice<impl Sized + use<>>, Error>, Vec<String>) {
    let log = Rc::new(RefCell::new(Vec::new()));
    let family = components.iter().fold(Family::new("TRANSPORT"), |family, &(name, priority, usable)| {
        let log = log.clone();
        family.register(name, priority, move |_| {
            usable.then_some(()).ok_or(format!("no {name} device"))?;
            log.borrow_mut().push(format!("+{name}"));
            Ok(OnDrop(move || log.borrow_mut().push(format!("-{name}"))))
        })
    });
    let choice = family.select(&list.parse().unwrap());
    let mut events = log.take();
    events.sort();
    (choice, events)
}

fn winner(list: &str) -> &'static str {
    select(&COMPONENTS, list).0.unwrap().report.winner()
}

fn permutations(items: &[Component]) -> Vec<Vec<Component>> {
    let Some((&last, rest)) = items.split_last() else { return vec![Vec::new()] };
    let insertions = |order: Vec<_>| (0..items.len()).map(move |at| [&order[..at], &[last], &order[at..]].concat());
    permutations(rest).into_iter().flat_map(insertions).collect()
}

#[test]
fn every_order_of_registration_gives_the_same_report_and_finalises_each_loser_once() {
    let orders = permutations(&COMPONENTS);
    assert_eq!(orders.len(), 120);
    for order in orders {
        let (choice, events) = select(&order, "^self");
        let report = choice.unwrap().report;
        let outcomes: Vec<_> = report.candidates().iter().map(|each| (each.name, each.outcome.clone())).collect();
        let expected = [
            ("ofi", Outcome::Won),
            ("self", Outcome::Excluded),
            ("shm", Outcome::LostTie("ofi")),
            ("tcp", Outcome::Outranked("ofi")),
            ("ucx", Outcome::Unusable("no ucx device".into())),
        ];
        assert_eq!(outcomes, expected);
        assert_eq!(events, ["+ofi", "+shm", "+tcp", "-shm", "-tcp"]);
    }
}

#[test]
fn a_list_keeps_or_excludes_and_its_order_is_no_preference() {
    assert_eq!(
        ["tcp,shm", "shm,tcp", "^ofi,shm", "^ofi, ^shm", "self,"].map(winner),
        ["shm", "shm", "tcp", "tcp", "self"]
    );
}

#[test]
fn a_priority_can_be_overridden_without_excluding_the_rest() {
    assert_eq!(
        ["tcp=31", "ofi=-9", "ucx=99", "^ofi,self=30", "self,tcp=0"].map(winner),
        ["tcp", "shm", "ofi", "self", "tcp"]
    );
}

#[test]
fn a_probe_sets_its_own_priority_unless_the_user_has() {
    let winner = |list: &str| {
        let family = Family::new("X").register("fixed", 20, |_| Ok(20)).register("keen", 10, |priority| {
            *priority *= 3;
            Ok(*priority)
        });
        family.select(&list.parse().unwrap()).unwrap().report.winner()
    };
    assert_eq!(["", "keen=15"].map(winner), ["keen", "fixed"]);
}

#[test]
fn an_unknown_name_lists_the_known_ones_before_anything_is_probed() {
    for list in ["tcp,udp", "^udp", "udp=3"] {
        let (choice, events) = select(&COMPONENTS, list);
        assert_mentions(choice.err().unwrap(), &["TRANSPORT", "\"udp\"", "ofi, self, shm, tcp, ucx"]);
        assert!(events.is_empty());
    }
}

#[test]
fn with_none_usable_the_error_gives_each_reason() {
    let error = select(&COMPONENTS, "ucx").0.err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NoComponent);
    assert_mentions(error, &["TRANSPORT", "ucx is unusable: no ucx device", "tcp is excluded", "shm is excluded"]);
}

/// Components in any order, how many of the first are listed, whether that excludes them, the next one's new priority,
/// and the list that says all this.
fn listed_components() -> impl Strategy<Value = ([Component; 5], usize, bool, i32, String)> {
    let components = COMPONENTS.map(|(name, ..)| (Just(name), 0..4, prop::bool::weighted(0.75))).prop_shuffle();
    (components, 0..4_usize, any::<bool>(), -1..5_i32).prop_flat_map(|(components, count, negated, priority)| {
        let (negated, mut entries) =
            (negated && count > 0, Vec::from_iter(components[..count].iter().map(|each| sloppy(&[each.0]))));
        entries.push(sloppy(&[components[count].0, "=", &priority.to_string()]));
        entries.prop_map(move |entries| {
            (components, count, negated, priority, format!("{}{}", if negated { "^" } else { "" }, entries.join(",")))
        })
    })
}

proptest! {
    #[test]
    fn random_lists_choose_as_the_rule_says((components, count, negated, priority, text) in listed_components()) {
        let (listed, boosted) = (&components[..count], (components[count].0, priority));
        let allowed = |each: &&Component| each.0 == boosted.0 || listed.is_empty() || listed.contains(each) != negated;
        let rank = |&(name, priority, _): &Component| (-if name == boosted.0 { boosted.1 } else { priority }, name);
        let expected = components.iter().filter(allowed).filter(|each| each.2).map(rank).min().map(|(_, name)| name);
        prop_assert_eq!(select(&components, &text).0.ok().map(|choice| choice.report.winner()), expected);

        let list: ComponentList = text.parse().unwrap();
        prop_assert_eq!(list.to_string().parse(), Ok(list));
    }
}
