//! Every value that Rust and Lua share. The scripts use them by these names.

use std::collections::HashMap;

macro_rules! constants {
    ($($(#[$attribute:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$attribute])* pub(crate) const $name: $type = $value;)*

        /// Each constant's name, with its value as a Lua literal.
        pub(super) fn all() -> HashMap<String, String> {
            [$((stringify!($name).into(), format!("{:?}", $name))),*].into()
        }
    };
}

constants! {
    // The first word of a script's error.
    ERROR_UNTRUSTED: &str = "UNTRUSTED";
    ERROR_BACKLOG: &str = "BACKLOG";
    ERROR_STALE: &str = "STALE";

    // An item's record is five little-endian doubles. Records are stored in Redis.
    RECORD_FORMAT: &str = "<ddddd";
    RECORD_BYTES: usize = 40;
    /// A toggle's record has this where a tally's has its number of remembered keys.
    TOGGLE: i64 = -1;
    /// The count in the record that a read returns for a cold item.
    COLD_COUNT: i64 = -1;
    /// Sets of this size are listed, because the evictor's random samples would miss them.
    LARGE_SET: i64 = 2000;
    /// The most writes of the outbox that a script reads in one call.
    MAX_OUTBOX_READ: i64 = 8000;
    MAX_TOTAL: i64 = like_core::NUMBERS.end - 1;

    // What a write does.
    OP_OFF: u8 = 0;
    OP_ON: u8 = 1;
    OP_READ: u8 = 2;
    OP_ADD: u8 = 3;
    OP_RAISE: u8 = 4;
    OP_FORGET: u8 = 5;
    OP_RESET: u8 = 6;

    // An outcome is one of these codes and the item's count. Outcomes are stored in the outbox.
    OUTCOME_FORMAT: &str = "<Bd";
    OUTCOME_BYTES: usize = 9;
    OUTCOME_UNCHANGED: u8 = 0;
    OUTCOME_CHANGED: u8 = 1;
    OUTCOME_COLD: u8 = 2;
    OUTCOME_CONFLICT: u8 = 3;
    OUTCOME_BLOCKED: u8 = 4;
    OUTCOME_READ_OFF: u8 = 5;
    OUTCOME_READ_ON: u8 = 6;
    /// The write whose outcome follows turned off another action of its group. That action's index
    /// in the group is added to this code.
    OUTCOME_DISPLACED: u8 = 128;

    // What a read finds out about a user. The first two are the replies of SMISMEMBER.
    NOT_MEMBER: u8 = 0;
    MEMBER: u8 = 1;
    /// The set is partial, and only the ledger knows.
    MAYBE_MEMBER: u8 = 2;

    // The answers to a request for the lock on loading an item.
    LOAD_NOT_NEEDED: u8 = 0;
    LOAD_ACQUIRED: u8 = 1;
    LOAD_BUSY: u8 = 2;

    // The item filter's header starts with a bit that is set once the filter is complete, and ends
    // with its builder's token. A fingerprint is two numbers, each of which selects one bit.
    FILTER_HEADER_BYTES: usize = 16;
    FILTER_TOKEN_OFFSET: usize = 8;
    FINGERPRINT_FORMAT: &str = "<I4I4";
    FINGERPRINT_BYTES: usize = 8;
}
