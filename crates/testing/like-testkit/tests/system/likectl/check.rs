//! `likectl check` names what is wrong, and changes nothing.

use like_testkit::{Installation, POSTS, RabbitMq, Stores};

use super::{Run, likectl, own_redis};
use crate::outages::Links;

#[tokio::test]
async fn check_changes_nothing_and_names_stored_settings_that_differ() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores).prepare().await;
    let schemas = format!(
        "SELECT count(*) FROM pg_namespace WHERE nspname = '{}'",
        likes.namespace
    );
    let fresh = likectl(&likes, "check").await.exits(0);
    fresh.says("migrations are").says("will be the service's");
    assert_eq!(likes.number(&schemas).await, Some(0));
    assert_eq!(redis.command::<i64>(&["DBSIZE"]).await.unwrap(), 0);

    let first = likectl(&likes, "migrate --json").await.exits(0).json();
    assert!(first["migrations_applied"].as_u64() > Some(0));
    assert_eq!(likes.number(&schemas).await, Some(1));
    let again = likectl(&likes, "migrate").await;
    again.exits(0).says(" 0 migrations");

    likes.sql("UPDATE posts SET like_count = 5").await;
    likectl(&likes, "check").await.exits(0).says("--take-over");
    likes.edit_config("[keys", "partitions = 2\nuser_ids = \"text\"\n[keys");
    let differs = likectl(&likes, "check").await.exits(1);
    differs.says("user_ids: is text").says("partitions: is 2");
    likectl(&likes, "migrate").await.exits(1).says("user_ids");

    likes.edit_config(&likes.token, "short");
    let weak = likectl(&likes, "check").await;
    weak.exits(1).says("keys.test.token");
    likes.edit_config("partitions", "partitons");
    let misspelt = likectl(&likes, "check --json").await.exits(1);
    assert_eq!(misspelt.says("did you mean").json()["ok"], false);
}

#[tokio::test]
async fn check_names_each_store_that_is_away_or_unfit() {
    let (redis, stores) = own_redis(&["--maxmemory-policy", "allkeys-lru"]).await;
    let likes = Installation::on(stores.clone()).prepare().await;
    likectl(&likes, "check").await.exits(1).says("noeviction");

    let policy = ["CONFIG", "SET", "maxmemory-policy", "volatile-lru"];
    redis.command::<()>(&policy).await.unwrap();
    likectl(&likes, "check").await.exits(0);
    for denied in ["-@scripting", "-info"] {
        let acl = ["ACL", "SETUSER", "default", "+@all", denied];
        redis.command::<()>(&acl).await.unwrap();
        likectl(&likes, "check").await.exits(1).says("+info");
    }

    let (mut command, mut links) = (likes.likectl(&["check"]), Links::to(&stores).await);
    command.envs(links.stores().variables("LIKES_"));
    for link in links.each() {
        link.cut().await;
    }
    let away = Run::of(command).await.exits(1);
    (away.says("redis_url").says("amqp_url")).says("FAILED postgres");
}

#[tokio::test]
async fn check_says_what_is_wrong_with_each_column() {
    let role = format!("reader_{:x}", rand::random::<u64>());
    let mut url = url::Url::parse(&Stores::shared().database_url).unwrap();
    url.set_username(&role).unwrap();
    let cases = [
        ("absent", "id", "n", "there is no table"),
        ("t", "absent", "n", "has no column"),
        ("t", "day", "m", "cannot hold ids"),
        ("t", "id", "day", "cannot hold a count"),
        ("t", "id", "derived", "cannot be updated"),
        ("t", "second", "o", "CREATE INDEX"),
        ("t", "id", "secret", "GRANT SELECT"),
    ];
    let mut kinds = POSTS.to_owned();
    for (case, (table, key, count, _)) in cases.iter().enumerate() {
        let login = (*count == "secret").then(|| format!(", database_url = \"{url}\""));
        kinds += &format!(
            "[kinds.post.actions.a{case}]\n\
             column = {{ table = \"$APP.{table}\", key = \"{key}\", count = \"{count}\"{} }}\n",
            login.unwrap_or_default()
        );
    }
    let likes = Installation::shared().kinds(&kinds).prepare().await;
    let tables = format!(
        "CREATE TABLE t (id int, second int, day date, n int, m int, o int, secret int,
             derived int GENERATED ALWAYS AS (n) STORED, PRIMARY KEY (id, second));
         CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {}_app TO {role}; GRANT SELECT ON t TO {role}",
        likes.namespace
    );
    likes.sql(&tables).await;

    let report = likectl(&likes, "check --json").await.exits(1).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed: Vec<_> = checks.filter(|check| check["state"] == "failed").collect();
    assert_eq!(failed.len(), cases.len(), "{report:#}");
    for (check, (.., advice)) in failed.into_iter().zip(cases) {
        assert!(
            check["detail"].as_str().unwrap().contains(advice),
            "{check}"
        );
    }
}

#[tokio::test]
async fn check_tries_each_permission_on_the_broker_and_sends_subscribers_nothing() {
    let rabbitmq = RabbitMq::start().await.unwrap();
    let stores = Stores {
        amqp_url: rabbitmq.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).prepare().await;
    let (events, queue) = (".*[.]events", ".*[.]ledger");
    let (declared, written) = (format!("{events}|{queue}"), format!("{events}|amq.default"));
    let permit = async |configure: &str, write: &str, read: &str| {
        let permit = ["set_permissions", "guest", configure, write, read];
        rabbitmq.ctl(&permit).await.unwrap();
    };
    for (configure, write, read, fault) in [
        ("^$", ".*", ".*", "cannot declare"),
        (".*", events, ".*", "cannot publish to the queue"),
        (".*", "amq.default", ".*", "cannot publish to the exchange"),
        (".*", ".*", events, "cannot read the queue"),
    ] {
        permit(configure, write, read).await;
        let check = likectl(&likes, "check").await.exits(1);
        check.says(fault).says("refused");
    }

    // Enough for the events, the ledger queue and the test's subscriber, and for nothing else.
    let subscribing = |names: &str| format!("{names}|subscriber.*");
    let declared = subscribing(&declared);
    permit(&declared, &subscribing(&written), &declared).await;
    likes.start().await;
    let subscriber = likes.subscribe("*.*.changed").await;
    likectl(&likes, "check").await.exits(0);
    likes.api(0).like("post", 1, 7).await.ok();
    let events = || async { Some(subscriber.events()).filter(|events| !events.is_empty()) };
    let events = like_testkit::eventually("the like's event", events).await;
    assert_eq!(events[0].body["kind"], "post");
}
