use like_events::IdType;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{NOW, found, schema};
use crate::{Exported, Fact, Found, OutputFormat, Shape, Writer};

const TAGS: usize = 4;
const VIEWS: usize = 1;

fn export(rows: &[(usize, String, Fact)], format: OutputFormat, shape: Shape) -> Vec<u8> {
    let (schema, mut bytes) = (schema(""), Vec::new());
    let mut writer = Writer::new(&mut bytes, format, shape, IdType::Text).unwrap();
    for (subject, item, fact) in rows {
        let row = Exported {
            subject: &schema.subjects[*subject],
            item: item.parse().unwrap(),
            fact: fact.clone(),
            suspended: false,
        };
        writer.write(&row).unwrap();
    }
    writer.finish().unwrap();
    bytes
}

fn edge(item: &str, user: &str, at: i64) -> (usize, String, Fact) {
    let user = user.parse().unwrap();
    (TAGS, item.into(), Fact::Edge { user, at })
}

#[test]
fn a_text_id_is_no_formula_in_a_spreadsheet() {
    let rows = [
        edge("=1+1", "@ann", 0),
        edge("-2", "'=x", 1),
        edge("a=b", "'tis", 0),
    ];
    let csv = String::from_utf8(export(&rows, OutputFormat::Csv, Shape::Toggle)).unwrap();
    let expected = "item,user,at\n'=1+1,'@ann,\n'-2,''=x,1970-01-01T00:00:00.000001Z\na=b,'tis,\n";
    assert_eq!(csv, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn an_export_reads_back_as_what_was_written(
        edges in prop::collection::vec((awkward(), awkward(), prop_oneof![Just(0), 0..NOW]), 0..6),
        total in 0..1i64 << 53,
        shape in prop::sample::select(&[Shape::Toggle, Shape::Everything, Shape::User]),
        format in prop::sample::select(&[OutputFormat::Csv, OutputFormat::Jsonl]),
    ) {
        let mut rows: Vec<_> = edges.iter().map(|(item, user, at)| edge(item, user, *at)).collect();
        if shape == Shape::Everything {
            rows.push((VIEWS, "-5".into(), Fact::Total(total)));
        }
        let call = if shape == Shape::Toggle { "tag.like" } else { "" };
        let file = export(&rows, format, shape);
        let back = found(call, &file).map(|found| found.into_iter().map(|found| match found {
            Found::Row(row) => (row.subject, row.item.to_string(), row.fact),
            other => panic!("{other:?}"),
        }).collect());
        prop_assert_eq!(back, Ok(rows), "{}", String::from_utf8_lossy(&file));
    }
}

fn awkward() -> impl Strategy<Value = String> {
    r#"([-=+@'" ,;|#\\{a7赞\u{fffd}]|NULL|\\N|1E\+15|item|user){1,4}"#
}
