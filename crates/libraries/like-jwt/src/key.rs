//! A key, and the algorithms that it is for. The key decides them, never the token, so a public
//! key cannot be passed off as a shared secret.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind,
    jwk::{AlgorithmParameters, Jwk, KeyOperations, PublicKeyUse},
};
use secrecy::{ExposeSecret, SecretString};

/// RFC 7518 asks for these.
const MIN_SECRET_BYTES: usize = 32;
const MIN_RSA_BYTES: usize = 2048 / 8;

pub struct Key {
    id: Option<String>,
    material: DecodingKey,
    algorithms: Vec<Algorithm>,
}

impl Key {
    pub fn from_secret(secret: &SecretString) -> Result<Self> {
        let secret = secret.expose_secret();
        ensure!(
            secret.len() >= MIN_SECRET_BYTES,
            "must be at least {MIN_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`"
        );
        ensure!(
            !secret.contains("-----BEGIN"),
            "holds a PEM key; name a public key's file in jwt.public_key_file instead"
        );
        Self::new(DecodingKey::from_secret(secret.as_bytes())?)
    }

    pub fn from_pem(pem: &str) -> Result<Self> {
        ensure!(
            !pem.contains("PRIVATE KEY-----"),
            "holds a private key; make its public key with `openssl pkey -pubout -in FILE`"
        );
        ensure!(
            pem.matches("-----BEGIN PUBLIC KEY").count() <= 1,
            "holds several keys, and only one is read; publish them at a jwks_url instead"
        );
        let readers = [
            DecodingKey::from_rsa_pem,
            DecodingKey::from_ec_pem,
            DecodingKey::from_ed_pem,
        ];
        let material = readers.iter().find_map(|read| read(pem.as_bytes()).ok());
        Self::new(material.context(
            "must hold an RSA, EC or Ed25519 key in PEM, from `-----BEGIN PUBLIC KEY-----` on",
        )?)
    }

    pub fn from_jwk(jwk: Jwk) -> Result<Self> {
        let is_secret = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        ensure!(!is_secret, "a published secret is no secret");
        let mut key = Self::new(DecodingKey::from_jwk(&jwk)?)?;
        let common = jwk.common;
        ensure!(
            (common.public_key_use).is_none_or(|purpose| purpose == PublicKeyUse::Signature)
                && (common.key_operations).is_none_or(|all| all.contains(&KeyOperations::Verify)),
            "is not for signatures"
        );
        if let Some(algorithm) = common.key_algorithm {
            let algorithm = Algorithm::try_from(algorithm)?;
            ensure!(key.supports(algorithm), "is not a key for {algorithm:?}");
            key.algorithms = vec![algorithm];
        }
        key.id = common.key_id;
        Ok(key)
    }

    fn new(material: DecodingKey) -> Result<Self> {
        let (DecodingKeyKind::SecretOrDer(bytes)
        | DecodingKeyKind::RsaModulusExponent { n: bytes, .. }) = material.kind();
        let algorithms = match (material.family(), bytes.len()) {
            (AlgorithmFamily::Rsa, ..MIN_RSA_BYTES) => bail!("is an RSA key of under 2048 bits"),
            // A point is one byte and two coordinates.
            (AlgorithmFamily::Ec, 65) => vec![Algorithm::ES256],
            (AlgorithmFamily::Ec, 97) => vec![Algorithm::ES384],
            (AlgorithmFamily::Ec, _) => bail!("must be an uncompressed point on P-256 or P-384"),
            (family, _) => family.algorithms().to_vec(),
        };
        Ok(Self {
            id: None,
            material,
            algorithms,
        })
    }

    pub fn material(&self) -> &DecodingKey {
        &self.material
    }

    pub fn supports(&self, algorithm: Algorithm) -> bool {
        self.algorithms.contains(&algorithm)
    }

    /// Whether a token with this `kid` could have been signed with this key.
    pub fn matches_id(&self, id: Option<&str>) -> bool {
        self.id.is_none() || id.is_none() || self.id.as_deref() == id
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "the key {id:?} for {:?}", self.algorithms),
            None => write!(f, "a key for {:?}", self.algorithms),
        }
    }
}
