use super::{read, stops};

fn file(time: &str) -> String {
    format!("post,user,at\n1,7,\"{time}\"\n")
}

#[track_caller]
fn time(flags: &str, time: &str) -> String {
    let call = format!("post.like --delimiter , {flags}");
    read(call.trim(), file(time))[0].replace("1 7 ", "")
}

#[test]
fn spellings_of_one_time_are_one_time() {
    for spelling in [
        "2020-04-13T12:30:00Z",
        "2020-04-13T14:30:00+02:00",
        "2020-04-13T14:30:00+0200",
        "2020-04-13T12:30:00",
        "2020-04-13 12:30:00.000",
        "2020-04-13 20:30:00+08",
        "2020-04-13 07:30:00 -0500",
        "2020-04-13 12:30:00 UTC",
        "2020-04-13 12:30",
        "2020/4/13 12:30",
        "13.04.2020 12:30",
        "13/04/2020 12:30:00",
        "4/13/20 12:30 PM",
        "13-Apr-20 12:30",
        "April 13, 2020 12:30",
        "Mon, 13 Apr 2020 12:30:00 GMT",
        "20200413123000",
        "1586781000",
        "1586781000.0",
        "1586781000000",
        "1586781000000000",
        "1586781000000000000",
    ] {
        assert_eq!(time("", spelling), "2020-04-13T12:30:00Z", "{spelling}");
    }
    for date in ["2020-04-04", "20200404", "04/04/2020"] {
        assert_eq!(time("", date), "2020-04-04T00:00:00Z");
    }
    for exact in ["2020-04-13 12:30:00.123457+00", "1586781000.123457"] {
        assert_eq!(time("", exact), "2020-04-13T12:30:00.123457Z");
    }
}

#[test]
fn a_time_that_could_mean_two_things_names_the_flag() {
    let call = "post.like --delimiter ,";
    stops(
        call,
        file("03/04/2020"),
        &["line 2", "03/04/2020", "--dates dmy"],
    );
    assert_eq!(time("--dates dmy", "03/04/2020"), "2020-04-03T00:00:00Z");
    assert_eq!(time("--dates mdy", "3/4/20 1:05"), "2020-03-04T01:05:00Z");
    assert!(time("--dates mdy", "13/04/2020").contains("is not a time"));
    stops(call, file("43924.5"), &["--dates excel"]);
    assert_eq!(time("--dates excel", "43924.5"), "2020-04-03T12:00:00Z");
    assert_eq!(time("--dates unix", "43924"), "1970-01-01T12:12:04Z");
    stops(call, file("2026-01-01 07:00:00"), &["--timezone"]);
    let shanghai = time("--timezone Asia/Shanghai", "2026-01-01 07:00:00");
    assert_eq!(shanghai, "2025-12-31T23:00:00Z");
    let berlin = |local| time("--timezone Europe/Berlin", local);
    assert_eq!(berlin("2020-10-25 02:30"), "2020-10-25T00:30:00Z");
    assert_eq!(berlin("2020-10-25T02:30:00Z"), "2020-10-25T02:30:00Z");
}

#[test]
fn a_time_that_no_like_can_have_is_rejected() {
    for (spelling, cause) in [
        ("2026-01-01T00:01:01Z", "in the future"),
        ("9999-12-31", "in the future"),
        ("99999999999", "in the future"),
        ("99999999999999999999999", "in the future"),
        ("1969-12-31 23:59:59", "before 1970"),
        ("0001-01-01 00:00:00", "before 1970"),
        ("-1", "before 1970"),
        ("1.58678E+12", "rounded"),
        ("2020-02-30", "not a time"),
        ("2020-04-13 12:30:00 CST", "not a time"),
        ("30:00.0", "not a time"),
        ("infinity", "not a time"),
    ] {
        let row = time("", spelling);
        assert!(row.starts_with("2: ") && row.contains(cause), "{row}");
    }
}
