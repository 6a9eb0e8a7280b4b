//! The shapes that a file can have.

use super::{read, stops};

const CLEAN: &str = "post_id,user_id,created_at\n1,7,2020-04-03 12:00:00\n\
                     2,9007199254740993,2020-04-04 12:00:00\n3,8,\n";
const ROWS: [&str; 3] = [
    "1 7 2020-04-03T12:00:00Z",
    "2 9007199254740993 2020-04-04T12:00:00Z",
    "3 8",
];

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_mix_of_delimiter_ending_title_and_encoding_reads_like_the_clean_file() {
    let tops = [
        "",
        "Likes of all posts\n\n",
        "Likes,,\nExported:,2020-05-01,\n,,\n",
        "# dumped by a script, on 2020-05-01\n# rows: 3\n",
    ];
    for top in tops {
        for delimiter in [",", ";", "\t", "|"] {
            for ending in ["\n", "\r\n", "\r"] {
                let text = format!("{top}{CLEAN}\n,,\n");
                let text = text.replace(',', delimiter).replace('\n', ending);
                let marked = format!("\u{feff}{text}");
                assert_eq!(read("post.like", &text), ROWS, "{text}");
                if ending == "\r\n" {
                    assert_eq!(read("post.like", &marked), ROWS);
                    assert_eq!(read("post.like", utf16(&marked, u16::to_le_bytes)), ROWS);
                    assert_eq!(read("post.like", utf16(&marked, u16::to_be_bytes)), ROWS);
                }
            }
        }
    }
}

#[test]
fn usual_names_are_found_in_any_case_and_padding() {
    for header in [
        " Post ID , USER_ID ,Created At",
        "postId,userId,createdAt",
        "item,user,at",
        "biz_id,uid,create_time",
        "# likeable_id,member_id,timestamp",
        "post_id,user_id,created_at\n# a remark",
    ] {
        let file = CLEAN.replace("post_id,user_id,created_at", header);
        assert_eq!(read("post.like", file), ROWS, "{header}");
    }
    let rails = "id,user_id,post_id,updated_at,created_at\n5,7,1,2021-01-01,2020-01-01\n";
    assert_eq!(read("post.like", rails), ["1 7 2020-01-01T00:00:00Z"]);
    assert_eq!(
        read("post.view", "id,title,view_count\n1,a,\"1,204\"\n"),
        ["1 1204"]
    );
    assert_eq!(read("user.follow", "user_id,follower_id\n1,2\n"), ["1 2"]);
    assert_eq!(read("user.follow", "user_id,followee_id\n1,2\n"), ["2 1"]);
}

#[test]
fn columns_that_cannot_be_told_apart_name_the_flag() {
    stops(
        "post.like",
        "1,7\n2,8\n",
        &["no header", "--item COL --user COL"],
    );
    stops(
        "post.like",
        "post_id,a,b\n1,7,8\n",
        &["the user", "post_id, a, b", "--user COL"],
    );
    stops(
        "post.like",
        "post_id,user_id,liker_id\n1,7,8\n",
        &["user_id, liker_id", "--user"],
    );
    stops(
        "user.follow",
        "user_id,friend_id\n1,7\n",
        &["--item COL --user COL"],
    );
    stops(
        "post.like",
        "post,user,wann\n1,7,2020-01-01\n",
        &["wann", "--at none"],
    );
    stops(
        "post.like --item 1 --user 2",
        "1,7,1585915200\n",
        &["column 3", "--at"],
    );
    stops(
        "post.like --user who",
        CLEAN,
        &["--user who", "post_id, user_id"],
    );
    stops("post.like --item 4", CLEAN, &["--item 4", "no such column"]);
    stops("post.like --count 3", CLEAN, &["only a tally"]);
    stops("post.view", "post_id,user_id\n1,7\n", &["--count COL"]);
    stops(
        "tag.like --item 1 --user 2",
        "rust,ann\ngo,bob\n3d,7of9\n",
        &["--no-header"],
    );
    stops("", CLEAN, &["KIND.ACTION"]);
}

#[test]
fn flags_settle_the_columns() {
    let (_, bare) = CLEAN.split_once('\n').unwrap();
    for top in ["", "Likes\n", "# remark, long\n", "Beitrag,Nutzer,Zeit\n"] {
        let file = format!("{top}{bare}");
        assert_eq!(
            read("post.like --item 1 --user 2 --at 3", file),
            ROWS,
            "{top}"
        );
    }
    assert_eq!(read("post.like --item 1 --user 2", bare), ROWS);
    assert_eq!(read("post.like --at none", CLEAN)[0], "1 7");
    assert_eq!(read("post.like --item B --user a", "a,b\n1,2\n"), ["2 1"]);
    let words = "rust,ann\ngo,bob\n";
    assert_eq!(
        read("tag.like --item 1 --user 2 --header", words),
        ["go bob"]
    );
    assert_eq!(
        read("tag.like --item 1 --user 2 --no-header", words).len(),
        2
    );
}

#[test]
fn what_database_clients_write_is_read() {
    let tabs = CLEAN.replace(',', "\t");
    let mysql = tabs.replace("8\t\n", "8\tNULL\n");
    let copy = tabs.replace("8\t\n", "8\t\\N\n\\.\n");
    let unaligned = CLEAN.replace(',', "|") + "(3 rows)\n";
    let zero_date = CLEAN.replace("8,\n", "8,0000-00-00 00:00:00\n");
    let joined = CLEAN.replace("3,8", "post_id,user_id,created_at\n3,8");
    for file in [mysql, copy, unaligned, zero_date, joined] {
        assert_eq!(read("post.like", &file), ROWS, "{file}");
    }
    let escapes = "tag\tuser\na\\\\b\tann\n";
    stops(
        "tag.like",
        escapes,
        &["line 2", "--format escaped", "--format tsv"],
    );
    assert_eq!(read("tag.like --format escaped", escapes), ["a\\b ann"]);
    assert_eq!(read("tag.like --format tsv", escapes), ["a\\\\b ann"]);
    let quotes = "post\tuser\tnote\n1\t7\t\"so\n2\t7\tgood\"\n";
    stops("post.like", quotes, &["line 2", "--format escaped"]);
    assert_eq!(read("post.like --format escaped", quotes), ["1 7", "2 7"]);
}

#[test]
fn what_is_no_table_of_text_says_what_to_do() {
    let psql = " post_id | user_id \n---------+---------\n       1 |       7\n(1 row)\n";
    stops("post.like", psql, &["psql --csv"]);
    let mysql = "+------+------+\n| post | user |\n+------+------+\n|    1 |    7 |\n";
    stops("post.like", mysql, &["mysql --batch"]);
    stops("post.like", b"PK\x03\x04\x14\0\x06\0", &["workbook"]);
    stops("post.like", "[\n{\"post\":1,\"user\":7}\n]", &["jq"]);
    let unmarked = utf16(CLEAN, u16::to_le_bytes);
    stops("post.like", &unmarked, &["--encoding utf-16le"]);
    assert_eq!(read("post.like --encoding utf-16le", &unmarked), ROWS);
}

#[test]
fn a_quote_that_is_never_closed_does_not_swallow_rows() {
    let start = "post,user,note\n1,7,ok\n2,7,\"oops\n";
    stops(
        "post.like",
        format!("{start}3,7,x\n"),
        &["line 3", "never closed"],
    );
    let long = start.to_owned() + &"3,7,x\n".repeat(800_000);
    stops("post.like", long, &["line 3", "never closed"]);
}

#[test]
fn json_lines_keep_every_digit_and_may_differ_in_their_keys() {
    let file = r#"{"postId":1,"userId":"7","createdAt":1585915200000}

        {"userId":9007199254740993,"postId":2,"createdAt":"2020-04-04T12:00:00Z","tags":[1]}
        {"postId":3,"userId":8}
        {"postId":4,"userId":{"id":8}}
        {"postId":5,"#;
    stops("post.like", file, &["the column tags", "--all-rows"]);
    let rows = read("post.like --all-rows", file);
    assert_eq!(rows[..3], ROWS);
    assert!(rows[3].starts_with("5: the user") && rows[3].ends_with("a string or a number"));
    assert!(rows[4].starts_with("6: the line is not one JSON object"));

    let late = "{\"post\":1,\"user\":7}\n".repeat(500) + r#"{"post":2,"user":7,"deleted":true}"#;
    stops("post.like", late, &["line 501", "--where deleted="]);
}

#[test]
fn a_file_without_rows_has_none() {
    for file in ["", "\n\n", "\u{feff}", "post_id,user_id\n"] {
        assert_eq!(read("post.like", file), [""; 0]);
    }
}
