//! Rows that are bad, and rows that are not meant.

use super::{read, stops};

#[test]
fn a_bad_row_has_its_line_and_cause_and_the_rest_are_read() {
    let file = "post,user,note\n1,x,\n\n\n2,7,\"two\nlines\"\n9.0072E+15,7,\n3\n4,7,a,b\n,7,\n\
                5,NULL,\n9007199254740992.0,7,\n6.0,=\"8\",";
    for ending in ["\n", "\r\n", "\r"] {
        let rows = read("post.like", file.replace('\n', ending));
        let expected = [
            "2: the user \"x\" must be a signed 64-bit integer",
            "2 7",
            "7: the item \"9.0072E+15\" was rounded by a spreadsheet",
            "8: the file has 3 columns, and this row 1",
            "9: the file has 3 columns, and this row 4",
            "10: the item \"\" must not be empty",
            "11: the user \"NULL\" must not be empty",
            "12: the item \"9007199254740992.0\" has been a floating-point number",
            "6 8",
        ];
        assert_eq!(rows.len(), expected.len(), "{rows:#?}");
        for (row, start) in rows.iter().zip(expected) {
            assert!(row.starts_with(start), "{row}");
        }
    }
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_header() {
    for first in ["x,7", "1,x", "9.0072E+15,9.0072E+15"] {
        let rows = read(
            "post.like --item 1 --user 2",
            format!("{first}\n2,7\n3,7\n"),
        );
        assert!(rows[0].starts_with("1: the "), "{rows:?}");
    }
}

#[test]
fn a_total_is_whole_and_not_negative_and_nobody_follows_themselves() {
    let rows = read(
        "post.view",
        "post,views\n1,-1\n2,1.5\n3,9007199254740992\n4,12.0\n",
    );
    assert!(rows[..3].iter().all(|row| row.contains("whole number")));
    assert_eq!(rows[3], "4 12");
    assert!(read("user.follow", "followee,follower\n7,007\n")[0].contains("allow_self"));
}

#[test]
fn a_number_is_read_only_if_all_its_digits_are_there() {
    let file = "post;views\n1e+05;2.500.000\n1.25E+02;1 204\n3;1.23E+06\n4;1E+15\n5;1.204\n";
    let rows = read("post.view", file);
    assert_eq!(rows[..2], ["100000 2500000", "125 1204"]);
    assert!(rows[2].contains("rounded") && rows[3].contains("rounded"));
    assert!(rows[4].contains("whole number"));
}

#[test]
fn bytes_that_are_not_text_never_become_an_id() {
    let latin = b"tag,user,note\ncaf\xe9,ann,\ntea,bob,caf\xe9\n";
    let marked = [b"\xef\xbb\xbf", &latin[..]].concat();
    let json = b"{\"tag\":\"caf\xe9\",\"user\":\"ann\"}\n{\"tag\":\"tea\",\"user\":\"bob\"}";
    let units = "\u{feff}tag,user\ncaf?,ann\ntea,bob\n".encode_utf16();
    let units = units.map(|unit| if unit == 0x3f { 0xd800 } else { unit });
    let surrogate: Vec<u8> = units.flat_map(u16::to_le_bytes).collect();
    for file in [&latin[..], &marked, json, &surrogate] {
        let rows = read("tag.like", file);
        assert!(rows[0].contains("--encoding"), "{rows:?}");
        assert_eq!(rows[1], "tea bob");
    }
    assert_eq!(read("tag.like --encoding latin1", latin)[0], "café ann");
}

#[test]
fn a_text_id_is_never_changed_on_a_guess() {
    let padded = "tag,user\nrust, ann\n";
    stops("tag.like", padded, &["line 2", "--strip", "--verbatim"]);
    assert_eq!(read("tag.like --strip", padded), ["rust ann"]);
    assert_eq!(read("tag.like --verbatim", padded), ["rust  ann"]);
    let odd = "tag,user\nNULL,ann\n9.0072E+15,ann\n'tis,007\n#rust,ann\n";
    let rows = read("tag.like", odd);
    assert!(rows[..2].iter().all(|row| row.contains("--verbatim")));
    assert_eq!(rows[2..], ["'tis 007", "#rust ann"]);
    assert_eq!(read("tag.like --verbatim", odd)[0], "NULL ann");
}

#[test]
fn a_dump_that_keeps_unliked_rows_is_refused_until_a_flag_settles_it() {
    for (column, on, off, pick) in [
        ("liked", "t", "f", "liked=true"),
        ("Is Active", "TRUE", "FALSE", "is_active=1"),
        ("vote", "1", "-1", "vote=1"),
        ("status", "active", "cancelled", "3=active"),
        ("deleted_at", "NULL", "2020-01-01", "deleted_at="),
        ("gefaellt", "true", "false", "gefaellt=t"),
    ] {
        let file = format!("post,user,{column}\n1,7,{on}\n2,7,{off}\n");
        stops(
            "post.like",
            &file,
            &["line 3", column, "--where", "--all-rows"],
        );
        assert_eq!(read(&format!("post.like --where {pick}"), &file), ["1 7"]);
        assert_eq!(read("post.like --all-rows", &file), ["1 7", "2 7"]);
        assert_eq!(read("post.like", file.replace(off, on)), ["1 7", "2 7"]);
    }
    stops("post.like", "post,user,liked\n1,7,false\n", &["line 2"]);
}

#[test]
fn a_number_is_picked_in_any_spelling_and_an_id_only_in_its_own() {
    let file = "post,user,score\n1,7,-1.00\n2,7,+1\n3,7,-1\n4,7,1E+00\n5,7,007\n";
    stops("post.like", file, &["line 3", "--where score="]);
    assert_eq!(read("post.like --where score=-1", file), ["1 7", "3 7"]);
    assert_eq!(read("post.like --where score=1", file), ["2 7", "4 7"]);
    assert_eq!(read("post.like --where score=7", file), [""; 0]);
}

#[test]
fn a_dump_that_mixes_kinds_is_refused_until_a_flag_settles_it() {
    let file = "biz_id,user_id,biz_type,liked\n1,7,post,1\n2,7,answer,1\n3,7,post,0\n4,7,note,1\n";
    stops("post.like", file, &["line 3", "mixes", "--where biz_type="]);
    stops(
        "post.like --where biz_type=post",
        file,
        &["line 4", "--where liked=1"],
    );
    let both = "post.like --where biz_type=post --where liked=1";
    assert_eq!(read(both, file), ["1 7"]);
    assert_eq!(
        read(&format!("{both} --where biz_type=note"), file),
        ["1 7", "4 7"]
    );
    stops(
        "post.like",
        "item,user,type\n1,7,Answer\n",
        &["another kind"],
    );
    assert_eq!(read("post.like", "item,user,type\n1,7,Post\n"), ["1 7"]);
}

#[test]
fn a_hashtag_at_the_top_of_a_file_without_a_header_is_never_taken_for_a_remark() {
    let (call, file) = (
        "tag.like --no-header --item 1 --user 2",
        "# tags, users\n#go,1\njava,3\n",
    );
    stops(call, file, &["line 2", "--verbatim"]);
    assert_eq!(
        read(&format!("{call} --verbatim"), file),
        ["#go 1", "java 3"]
    );
}
