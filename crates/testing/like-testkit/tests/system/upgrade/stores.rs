//! Saves an installation's stores as text, and loads them into another namespace. The text is SQL
//! and plain commands, since the servers' own dump formats differ between their versions.

use std::{fs, path::PathBuf};

use futures_util::StreamExt;
use lapin::{
    Channel, Connection, ConnectionProperties,
    options::{BasicConsumeOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use like_testkit::{Installation, installed_program};
use redis::{Commands, InfoDict, cmd};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use crate::outages::Neighbour;

/// Stands for the namespace in the fixtures.
const NAMESPACE: &str = "old_namespace";
/// Stands for the replication id of the Redis that opened the epochs.
const PRIMARY: &str = "old_primary";

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/system/upgrade/fixtures")
        .join(name)
}

pub fn write_fixture(name: &str, text: &str) {
    fs::write(fixture(name), text.trim_end().to_owned() + "\n").unwrap();
}

pub fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap().trim_end().into()
}

pub async fn save(likes: &Installation) {
    for (name, text) in [
        ("postgres.sql", dump_postgres(likes)),
        ("redis.txt", dump_redis(likes)),
        ("queue.txt", dump_queue(likes).await),
    ] {
        write_fixture(name, &text.replace(&likes.namespace, NAMESPACE));
    }
}

fn read_for(likes: &Installation, name: &str) -> String {
    read_fixture(name).replace(NAMESPACE, &likes.namespace)
}

/// The ledger and the business table.
fn dump_postgres(likes: &Installation) -> String {
    let mut pg_dump = installed_program(&["pg_dump"]).unwrap();
    pg_dump.args(["--inserts", "--no-owner", "--no-privileges"]);
    pg_dump.arg(format!("--schema={}*", likes.namespace));
    let output = pg_dump.arg(&likes.stores.database_url).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    // Comments, psql's own commands, and a setting that Postgres 15 lacks.
    let dropped = [
        "--",
        "\\restrict",
        "\\unrestrict",
        "SET transaction_timeout",
    ];
    let is_kept = |line: &&str| !line.is_empty() && !dropped.iter().any(|s| line.starts_with(s));
    let dump = String::from_utf8(output.stdout).unwrap();
    dump.lines().filter(is_kept).collect::<Vec<_>>().join("\n")
}

pub async fn load_postgres(likes: &Installation) {
    // The dump changes its session's settings, so it gets a session of its own.
    let mut session = PgConnection::connect(&likes.stores.database_url)
        .await
        .unwrap();
    let dump = AssertSqlSafe(read_for(likes, "postgres.sql"));
    sqlx::raw_sql(dump).execute(&mut session).await.unwrap();
}

fn connect_to_redis(likes: &Installation) -> (redis::Connection, String) {
    let client = redis::Client::open(likes.stores.redis_url.as_str()).unwrap();
    let mut redis = client.get_connection().unwrap();
    let info: InfoDict = cmd("INFO").arg("replication").query(&mut redis).unwrap();
    (redis, info.get("master_replid").unwrap())
}

/// A command on each line. Its words are percent-encoded, and have a space between them.
fn dump_redis(likes: &Installation) -> String {
    type Words = Vec<Vec<u8>>;
    let (mut redis, primary) = connect_to_redis(likes);
    let mut keys: Vec<String> = redis.keys(format!("{}:*", likes.namespace)).unwrap();
    keys.sort();
    let mut lines = Vec::new();
    // A lease expires by itself, and so would not outlast an upgrade.
    for key in keys.iter().filter(|key| !key.ends_with(":lease")) {
        let mut add = |command: &str, words: Words| {
            let words = [vec![command.into(), key.as_str().into()], words].concat();
            let words: Vec<String> = words.iter().map(|word| encode(word)).collect();
            lines.push(words.join(" "));
        };
        let key_type: String = cmd("TYPE").arg(key).query(&mut redis).unwrap();
        match key_type.as_str() {
            "hash" => add("HSET", redis.hgetall(key).unwrap()),
            "set" => add("SADD", redis.smembers(key).unwrap()),
            "zset" => {
                let mut words: Words = redis.zrange_withscores(key, 0, -1).unwrap();
                words.reverse();
                add("ZADD", words);
            }
            "stream" => {
                let range = cmd("XRANGE").arg(key).arg("-").arg("+").query(&mut redis);
                let entries: Vec<redis::Value> = range.unwrap();
                for entry in entries {
                    let (id, fields): (Vec<u8>, Words) = redis::from_redis_value(entry).unwrap();
                    add("XADD", [vec![id], fields].concat());
                }
            }
            // The only strings are large bitmaps that are nearly all zeros.
            "string" => {
                let bytes: Vec<u8> = redis.get(key).unwrap();
                for (offset, &byte) in bytes.iter().enumerate() {
                    if byte != 0 || offset + 1 == bytes.len() {
                        add("SETRANGE", vec![offset.to_string().into(), vec![byte]]);
                    }
                }
            }
            other => panic!("{key} is a {other}"),
        }
    }
    lines.join("\n").replace(&primary, PRIMARY)
}

fn encode(word: &[u8]) -> String {
    percent_encoding::percent_encode(word, ESCAPED).to_string()
}

const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ').add(b'%');

fn decode(word: &str) -> Vec<u8> {
    percent_encoding::percent_decode_str(word).collect()
}

pub fn load_redis(likes: &Installation) {
    let (mut redis, primary) = connect_to_redis(likes);
    for line in read_for(likes, "redis.txt")
        .replace(PRIMARY, &primary)
        .lines()
    {
        let mut command = redis::Cmd::new();
        for word in line.split(' ') {
            command.arg(decode(word));
        }
        command.exec(&mut redis).unwrap();
    }
}

async fn open_channel(likes: &Installation) -> (Connection, Channel, String) {
    let connect = Connection::connect(&likes.stores.amqp_url, ConnectionProperties::default());
    let connection = connect.await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    (connection, channel, format!("{}.ledger", likes.namespace))
}

/// A percent-encoded message on each line.
async fn dump_queue(likes: &Installation) -> String {
    let (_connection, channel, queue) = open_channel(likes).await;
    // The queue keeps its order, so everything has been read when this message arrives.
    const END: &[u8] = b"end";
    Neighbour::of(likes).await.send_to_ledger(END).await;
    let options = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    let consume = channel.basic_consume(queue.into(), "".into(), options, FieldTable::default());
    let (mut messages, mut lines) = (consume.await.unwrap(), Vec::new());
    loop {
        let message = messages.next().await.unwrap().unwrap();
        if message.data == END {
            return lines.join("\n");
        }
        lines.push(encode(&message.data));
    }
}

/// Declares the queue as version 0.1.0 did: the broker refuses a declaration that differs later.
pub async fn load_queue(likes: &Installation) {
    let (_connection, channel, queue) = open_channel(likes).await;
    let mut arguments = FieldTable::default();
    for (name, value) in [
        ("x-queue-type", AMQPValue::LongString("quorum".into())),
        ("x-single-active-consumer", AMQPValue::Boolean(true)),
        ("x-overflow", AMQPValue::LongString("reject-publish".into())),
        ("x-max-length-bytes", AMQPValue::LongLongInt(1 << 30)),
        ("x-delivery-limit", AMQPValue::LongLongInt(1_000_000_000)),
    ] {
        arguments.insert(name.into(), value);
    }
    let durable = QueueDeclareOptions::durable();
    let declare = channel.queue_declare(queue.as_str().into(), durable, arguments);
    declare.await.unwrap();
    let publisher = Neighbour::of(likes).await;
    for line in read_fixture("queue.txt").lines() {
        publisher.send_to_ledger(&decode(line)).await;
    }
}
