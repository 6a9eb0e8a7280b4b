use std::collections::{BTreeMap, BTreeSet, VecDeque};

use like_core::{ActionName, Entry, Write};
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;

/// Sets and an outbox, answering as read.lua does.
#[derive(Default)]
struct Model {
    sets: BTreeMap<Item, BTreeSet<Id>>,
    outbox: Vec<Entry>,
    repairs: i64,
}

impl Model {
    fn write(&mut self, write: Write) {
        let set = self.sets.entry(write.item.clone()).or_default();
        let user = write.user.clone().unwrap();
        let changed = match write.is_active() {
            true => set.insert(user),
            false => set.remove(&user),
        };
        self.outbox.push(Entry {
            changed,
            count: set.len() as i64,
            at: 0,
            write,
        });
    }

    fn reading(&self, item: &Item, user: Option<&Id>) -> Reading {
        let set = self.sets.get(item);
        Reading {
            count: set.map_or(0, BTreeSet::len) as i64,
            active: set.zip(user).is_some_and(|(set, user)| set.contains(user)),
        }
    }

    fn read<'a>(&self, known: Version, probes: &[Probe<'a>]) -> Readings<'a> {
        let head = self.outbox.len() as i64;
        let tail = || {
            vec![Record {
                last: head,
                entries: self.outbox[known as usize..].to_vec(),
            }]
        };
        let members = |probe: &Probe<'a>| {
            let set: Vec<_> = self.sets.get(probe.item)?.iter().map(Id::as_str).collect();
            let wanted =
                probe.user.is_some() && (1..=probe.members_up_to.into()).contains(&set.len());
            wanted.then(|| (probe.item, set.join("\n")))
        };
        Readings {
            head,
            repairs: self.repairs,
            tail: (known > 0 && head - known <= 60).then(tail),
            readings: probes
                .iter()
                .map(|p| Held::All(self.reading(p.item, p.user)))
                .collect(),
            members: probes.iter().filter_map(members).collect(),
            ..Default::default()
        }
    }
}

#[test]
fn every_answer_is_the_sets_own_and_most_need_no_probe() {
    let mut random = StdRng::seed_from_u64(4);
    let id = |number: u32| number.to_string().parse::<Id>().unwrap();
    let item = |number| Item {
        action: ActionName::new("post", "like"),
        id: id(number),
    };
    let items: Vec<Item> = (0..12).map(item).collect();
    let (mut model, mut cache) = (Model::default(), ReadCache::new(1, 1 << 20));
    let (mut reads, mut probes, mut fresh_starts) = (0, 0, 0);
    for round in 0..2000 {
        let users = [
            None,
            Some(id(random.random_range(0..40))),
            Some(id(random.random_range(0..40))),
        ];
        let pages = users.iter().map(|user| (&items[..], user.as_ref()));
        for _ in 0..if round % 500 == 250 {
            100
        } else {
            random.random_range(0..6)
        } {
            model.write(Write::toggle(
                item(random.random_range(0..12)),
                id(random.random_range(0..40)),
                random.random_bool(0.3),
            ));
        }
        if round % 500 == 499 {
            model
                .sets
                .entry(item(0))
                .or_default()
                .extend((0..40).map(id));
            model.repairs += 1;
        }
        let readings = loop {
            let plan = cache.plan(pages.clone(), Duration::from_secs(3600));
            let found = model.read(cache.head(), &plan.probes);
            probes += plan.probes.len();
            match cache.answer(plan, &found) {
                Some(readings) => break readings,
                None => fresh_starts += 1,
            }
        };
        let expected = pages.flat_map(|(items, user)| items.iter().map(move |item| (item, user)));
        let expected: Vec<_> = expected
            .map(|(item, user)| Held::All(model.reading(item, user)))
            .collect();
        assert_eq!(readings, expected, "round {round}");
        reads += readings.len();
    }
    assert!(fresh_starts >= 8, "{fresh_starts}");
    assert!(probes < reads / 2, "{probes} probes for {reads} reads");
}

#[test]
fn a_large_sets_filter_holds_those_who_join_while_it_is_listed_and_survives_no_fresh_start() {
    let mut random = StdRng::seed_from_u64(6);
    let id = |number: i64| number.to_string().parse::<Id>().unwrap();
    let items = [Item {
        action: ActionName::new("post", "like"),
        id: id(1),
    }];
    let (mut model, mut cache) = (Model::default(), ReadCache::new(1, 1 << 20));
    (0..=SMALL_SET).for_each(|user| model.write(Write::toggle(items[0].clone(), id(user), true)));
    let (mut scans, mut last) = (VecDeque::new(), SMALL_SET);
    let (mut finished, mut spared) = (0, 0);
    for round in 0..400 {
        // More than the cache can follow, while a scan is under way.
        for _ in 0..if round % 100 == 7 { 70 } else { 2 } {
            last += 1;
            model.write(Write::toggle(items[0].clone(), id(last), true));
        }
        if round % 100 == 0 {
            model.repairs += 1;
        }
        let users: Vec<_> = (0..40)
            .map(|_| id(last + random.random_range(-90..90)))
            .collect();
        let pages = users.iter().map(|user| (&items[..], Some(user)));
        let readings = loop {
            let plan = cache.plan(pages.clone(), Duration::from_secs(3600));
            let found = model.read(cache.head(), &plan.probes);
            spared += users.len() - plan.probes.len();
            if let Some(readings) = cache.answer(plan, &found) {
                break readings;
            }
        };
        let expected = users
            .iter()
            .map(|user| Held::All(model.reading(&items[0], Some(user))));
        assert!(readings.into_iter().eq(expected), "round {round}");

        // The ledger is as old as it may be, and each scan takes ten rounds.
        for mut scan in cache.new_scans.drain(..) {
            let filter = scan.filter.insert(MemberFilter::new(scan.size));
            for entry in &model.outbox[..scan.since as usize] {
                filter.add(Fingerprint::of(entry.write.user_text(), &scan.hasher));
            }
            scans.push_back((round + 10, scan));
        }
        while let Some((_, scan)) = scans.pop_front_if(|(due, _)| *due <= round) {
            cache.finish_scan(scan);
            finished += 1;
        }
    }
    assert!(finished == 8 && spared > 4000, "{finished}, {spared}");
}
