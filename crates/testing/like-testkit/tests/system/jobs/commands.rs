use like_testkit::Installation;
use serde_json::Value;

use super::like_all;

#[tokio::test]
async fn likectl_asks_first_takes_a_file_of_any_size_and_does_nothing_if_an_id_is_bad() {
    let likes = Installation::shared()
        .setting(super::SHORT_MARGIN)
        .start()
        .await;
    let api = likes.api(0);
    like_all(&api, 1..3, 0..1502).await;
    let bots: String = (1..=1500).map(|user| format!("{user}\r\n")).collect();
    let (good, bad) = (
        likes.directory().join("bots.csv"),
        likes.directory().join("bad.csv"),
    );
    std::fs::write(&good, format!("\u{feff}user_id\r\n{bots}7\r\n")).unwrap();
    std::fs::write(&bad, format!("{bots}ann\r\n")).unwrap();
    let (good, bad) = (good.to_str().unwrap(), bad.to_str().unwrap());
    for (args, status, says, counts) in [
        (
            &["suspend", "--file", good][..],
            2,
            "This suspends 1500 users",
            [1502, 1502],
        ),
        (
            &["suspend", "--file", bad, "--yes"],
            1,
            "line 1501",
            [1502, 1502],
        ),
        (
            &["erase-users", "1", "ann", "--yes"],
            2,
            "64-bit integer",
            [1502, 1502],
        ),
        (
            &["erase-items", "song", "1", "--yes"],
            2,
            "not a configured kind",
            [1502, 1502],
        ),
        (
            &["suspend", "--file", good, "--yes"],
            0,
            "changed: 3000",
            [2, 2],
        ),
        (&["restore", "7", "8"], 0, "changed: 4", [4, 4]),
        (
            &["erase-users", "7", "-1", "--yes"],
            0,
            "changed: 2",
            [3, 3],
        ),
        (
            &["erase-items", "post", "2", "--yes"],
            0,
            "changed: 3",
            [3, 0],
        ),
    ] {
        let output = tokio::process::Command::from(likes.likectl(args))
            .output()
            .await
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{args:?}: {text}");
        assert!(text.contains(says), "{args:?}: {text}");
        let page = api.feed("post", &[1, 2], 7).await.ok();
        let count = |place: usize| page["items"][place]["counts"]["like"].clone();
        assert_eq!([count(0), count(1)], counts.map(Value::from), "{args:?}");
    }
}
