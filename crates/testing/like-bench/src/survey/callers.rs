//! Who calls the product: a backend with its key, or end users who each have a token.

use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::Result;
use clap::ValueEnum;
use like_testkit::Installation;
use like_testkit::issuer::{SECRET, Signer, claims};

use crate::load::Tokens;

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum Caller {
    Key,
    Hs256,
    Rs256,
    Es256,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Key => "key",
            Self::Hs256 => "HS256",
            Self::Rs256 => "RS256",
            Self::Es256 => "ES256",
        })
    }
}

/// A login service, with the tokens of all its users. They are signed before any load, so that the
/// generator does not take the CPU for it from the product.
pub struct Issuer {
    pub tokens: Tokens,
    /// Without one, tokens are signed with [`SECRET`].
    public_key: Option<Vec<u8>>,
}

impl Issuer {
    fn new(signer: Signer, users: u32, is_public: bool) -> Self {
        Self {
            tokens: (1..=users).map(|user| signer.sign(&claims(user))).collect(),
            public_key: is_public.then(|| signer.public_pem()),
        }
    }

    /// The line of `[jwt]` that trusts the secret.
    pub fn secret_setting() -> String {
        format!("secret = '{SECRET}'")
    }

    /// The line of `[jwt]` that trusts this issuer.
    pub fn setting(&self, site: &Installation) -> Result<String> {
        let Some(key) = &self.public_key else {
            return Ok(Self::secret_setting());
        };
        let path = site.directory().join(format!("issuer-{}.pem", key.len()));
        fs::write(&path, key)?;
        Ok(format!("public_key_file = '{}'", path.display()))
    }
}

/// Makes each issuer when it is first needed.
pub struct Issuers {
    load: Duration,
    made: HashMap<Caller, Issuer>,
}

impl Issuers {
    pub fn new(load: Duration) -> Self {
        Self {
            load,
            made: HashMap::new(),
        }
    }

    pub fn of(&mut self, caller: Caller) -> Option<&Issuer> {
        let users = match caller {
            Caller::Key => return None,
            // Twice as many tokens as like-api remembers.
            Caller::Hs256 => 200_000,
            // These rows send each token once, and signing is slow.
            Caller::Rs256 => (4_000.0 * self.load.as_secs_f64()) as u32,
            Caller::Es256 => (15_000.0 * self.load.as_secs_f64()) as u32,
        };
        Some(self.made.entry(caller).or_insert_with(|| match caller {
            Caller::Hs256 => Issuer::new(Signer::secret(SECRET), users, false),
            _ => Issuer::new(Signer::generate(&caller.to_string()), users, true),
        }))
    }
}
