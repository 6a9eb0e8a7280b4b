//! The Lua scripts. Each starts with its flags and the shared prelude.

use std::sync::LazyLock;

use redis::{Cmd, RedisResult, aio::ConnectionLike};

pub(crate) struct Script(LazyLock<redis::Script>);

impl Script {
    /// Begins a call; its keys and then its arguments follow.
    pub fn call(&self, keys: usize) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(self.0.get_hash()).arg(keys);
        call
    }

    pub async fn load(&self, connection: &mut impl ConnectionLike) -> RedisResult<()> {
        self.0.load_async(connection).await.map(drop)
    }
}

/// With a flags line, Redis refuses a script at its memory limit before it starts and never
/// halfway. Those that read or drain are let through.
macro_rules! scripts {
    ($($name:ident $file:literal $flags:literal,)*) => {$(
        pub(crate) static $name: Script = Script(LazyLock::new(|| {
            redis::Script::new(concat!(
                "#!lua flags=", $flags, "\n", include_str!("prelude.lua"), include_str!($file)
            ))
        }));
    )*};
}

scripts! {
    WRITE "write.lua" "",
    READ "read.lua" "no-writes",
    TOUCH "touch.lua" "allow-oom",
    LOAD "load.lua" "",
    BEGIN_LOAD "begin_load.lua" "allow-oom",
    FINISH_LOAD "finish_load.lua" "allow-oom",
    BEGIN_ROSTER "begin_roster.lua" "",
    FINISH_ROSTER "finish_roster.lua" "",
    EVICT "evict.lua" "allow-oom",
    EXPIRE "expire.lua" "allow-oom",
    BAR "bar.lua" "allow-oom",
    NEWER_BARS "newer_bars.lua" "no-writes",
    JOURNAL "journal.lua" "allow-oom",
    ANNOUNCE "announce.lua" "allow-oom",
    DEGRADE "degrade.lua" "allow-oom",
    ADVANCE "advance.lua" "allow-oom",
    TEND "tend.lua" "allow-oom",
    RESIGN "resign.lua" "allow-oom",
    TOKEN "token.lua" "allow-oom",
    INSTALL "install.lua" "allow-oom",
    SEAL "seal.lua" "allow-oom",
    COMPARE "compare.lua" "no-writes",
    CONDEMN "condemn.lua" "allow-oom",
    MENDED "mended.lua" "allow-oom",
}
