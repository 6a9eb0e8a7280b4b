//! The Lua scripts, and how each is assembled from its parts.
//!
//! A script's first line holds its flags. At its memory limit, Redis refuses a script without
//! `allow-oom` or `no-writes` before it starts, and never halfway. Two directives may follow:
//!
//! - `--- @keys outbox lease` passes those fields of [`Keys`] as `OUTBOX_KEY` and `LEASE_KEY`.
//! - `--- @include parts/epoch` puts that part before the script, once. A part may include others.
//!
//! Every script also has `META_KEY`, the caller's `EPOCH`, the keys that vary from call to call as
//! `ITEM_KEYS`, and the [`constants`]. Structured arguments are sent with [`msgpack`].

pub(crate) mod constants;

use std::{collections::HashMap, sync::LazyLock};

use redis::{Cmd, ToRedisArgs};
use serde::Serialize;

use crate::keys::Keys;

macro_rules! scripts {
    ($($name:ident $file:literal,)*) => {$(
        pub(crate) static $name: LazyLock<Script> =
            LazyLock::new(|| Script::assemble(include_str!($file)));
    )*};
}

scripts! {
    WRITE "write.lua",
    READ "read.lua",
    TOUCH "touch.lua",
    LOAD "load.lua",
    BEGIN_LOAD "begin_load.lua",
    FINISH_LOAD "finish_load.lua",
    BEGIN_ITEM_FILTER "begin_item_filter.lua",
    FINISH_ITEM_FILTER "finish_item_filter.lua",
    EVICT "evict.lua",
    EXPIRE "expire.lua",
    UPDATE_BLOCK_LIST "update_block_list.lua",
    READ_BLOCK_LIST "read_block_list.lua",
    RECORD_JOB "record_job.lua",
    ANNOUNCE "announce.lua",
    DEGRADE "degrade.lua",
    ADVANCE "advance.lua",
    RENEW_LEASE "renew_lease.lua",
    RESIGN "resign.lua",
    STORE_TOKEN "store_token.lua",
    INSTALL_EPOCH "install_epoch.lua",
    END_EPOCH "end_epoch.lua",
    COMPARE "compare.lua",
    INVALIDATE "invalidate.lua",
    NOTE_REPAIR "note_repair.lua",
}

macro_rules! parts {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!($name, ".lua")))),*] };
}

const PARTS: &[(&str, &str)] = parts! {
    "parts/epoch" "parts/evicted" "parts/expiry" "parts/intact" "parts/item_filter" "parts/lease"
    "parts/loading" "parts/numbers" "parts/record" "parts/safe" "parts/tombstones"
    "write/batch" "write/conflicts" "write/outbox" "write/partial" "write/sets" "write/tally"
    "write/toggle"
};

pub(crate) const NO_ARGUMENTS: Option<&str> = None;

pub(crate) struct Script {
    pub lua: redis::Script,
    key_names: Vec<&'static str>,
}

impl Script {
    fn assemble(file: &'static str) -> Self {
        let (flags, main) = file.split_once('\n').expect("a script has a line of flags");
        let mut parts = Vec::new();
        add_with_includes(main, &mut parts);

        let key_names = Vec::from_iter(["meta"].into_iter().chain(directive(main, "--- @keys")));
        let mut values = constants::all();
        for (number, name) in (1..).zip(&key_names) {
            values.insert(name.to_uppercase() + "_KEY", format!("KEYS[{number}]"));
        }
        let lua = redis::Script::new(&format!(
            "{flags}\nlocal EPOCH, ITEM_KEYS = table.remove(ARGV), {{unpack(KEYS, {})}}\n{}",
            key_names.len() + 1,
            substitute(&parts.concat(), &values),
        ));
        Self { lua, key_names }
    }

    pub fn call(&self, keys: &Keys, item_keys: &[String], arguments: impl ToRedisArgs) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(self.lua.get_hash());
        call.arg(self.key_names.len() + item_keys.len());
        for name in &self.key_names {
            call.arg(keys.by_name(name));
        }
        call.arg(item_keys).arg(arguments).arg(keys.epoch);
        call
    }
}

/// The words that follow a directive in a Lua file.
fn directive(lua: &'static str, name: &str) -> impl Iterator<Item = &'static str> {
    let lines = lua.lines().filter_map(move |line| line.strip_prefix(name));
    lines.flat_map(str::split_whitespace)
}

fn add_with_includes(lua: &'static str, parts: &mut Vec<&'static str>) {
    for name in directive(lua, "--- @include") {
        let part = PARTS.iter().find(|(known, _)| *known == name);
        add_with_includes(part.expect("an included part is in PARTS").1, parts);
    }
    if !parts.contains(&lua) {
        parts.push(lua);
    }
}

/// Replaces names with their values. As Lua locals, they would cost time in every call.
fn substitute(lua: &str, values: &HashMap<String, String>) -> String {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let replace = |piece: &str| {
        let name = piece.trim_end_matches(ends_name);
        values.get(name).map_or(name, String::as_str).to_owned() + &piece[name.len()..]
    };
    lua.split_inclusive(ends_name).map(replace).collect()
}

/// Encodes an argument that a script reads with `cmsgpack.unpack`. A struct becomes a table with
/// the same field names, and `None` becomes nil.
pub(crate) fn msgpack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("arguments serialize into memory")
}
