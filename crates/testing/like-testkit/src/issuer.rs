//! Makes tokens as a login service does, without the library that checks them.

use std::io::Write;
use std::process::Stdio;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use ring::{hmac, rsa::PublicKeyComponents};
use serde_json::{Value, json};

use crate::programs::installed_program;

pub const SECRET: &str = "the-login-service-and-we-know-it";

pub fn now() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.unwrap().as_secs()
}

/// What a good token of this user says.
pub fn claims(user: impl ToString) -> Value {
    json!({ "sub": user.to_string(), "exp": now() + 3600 })
}

/// An object with some members changed. A null takes its member away.
pub fn changed(mut object: Value, changes: Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    object
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn openssl(line: &str, input: &[u8]) -> Vec<u8> {
    let mut command = installed_program(&["openssl"]).unwrap();
    command.args(line.split(' ')).stdin(Stdio::piped());
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "openssl {line}: {output:?}");
    output.stdout
}

#[derive(Clone)]
pub struct Signer {
    header: Value,
    /// The secret, or the private key in PKCS #8.
    key: Vec<u8>,
}

impl Signer {
    pub fn secret(secret: impl AsRef<[u8]>) -> Self {
        Self {
            header: json!({ "alg": "HS256", "typ": "JWT" }),
            key: secret.as_ref().to_vec(),
        }
    }

    /// A new key for this algorithm.
    pub fn generate(algorithm: &str) -> Self {
        let options = match algorithm {
            "ES256" => "EC -pkeyopt ec_paramgen_curve:P-256",
            "ES384" => "EC -pkeyopt ec_paramgen_curve:P-384",
            "EdDSA" => "ED25519",
            _ => "RSA -pkeyopt rsa_keygen_bits:2048",
        };
        Self::generate_as(options).with(json!({ "alg": algorithm }))
    }

    pub fn generate_as(options: &str) -> Self {
        let pem = openssl(&format!("genpkey -algorithm {options}"), b"");
        Self::secret(openssl("pkcs8 -topk8 -nocrypt -outform DER", &pem))
    }

    /// The same key with changes to the header, such as `alg` or `kid`.
    pub fn with(&self, header: Value) -> Self {
        Self {
            header: changed(self.header.clone(), header),
            key: self.key.clone(),
        }
    }

    pub fn private_pem(&self) -> Vec<u8> {
        openssl("pkey -inform DER", &self.key)
    }

    pub fn public_pem(&self) -> Vec<u8> {
        openssl("pkey -inform DER -pubout", &self.key)
    }

    fn algorithm(&self) -> &str {
        self.header["alg"].as_str().unwrap()
    }

    fn ecdsa(&self) -> EcdsaKeyPair {
        let scheme = match self.algorithm() {
            "ES256" => &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
            _ => &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
        };
        EcdsaKeyPair::from_pkcs8(scheme, &self.key, &SystemRandom::new()).unwrap()
    }

    fn ed25519(&self) -> Ed25519KeyPair {
        Ed25519KeyPair::from_pkcs8_maybe_unchecked(&self.key).unwrap()
    }

    fn rsa(&self) -> RsaKeyPair {
        RsaKeyPair::from_pkcs8(&self.key).unwrap()
    }

    /// The key as an issuer publishes it.
    pub fn jwk(&self) -> Value {
        let key = match self.algorithm() {
            "HS256" => json!({ "kty": "oct", "k": base64(&self.key) }),
            "EdDSA" => {
                json!({ "kty": "OKP", "crv": "Ed25519", "x": base64(self.ed25519().public_key()) })
            }
            name @ ("ES256" | "ES384") => {
                let point = self.ecdsa().public_key().as_ref()[1..].to_vec();
                let (x, y) = point.split_at(point.len() / 2);
                let curve = name.replace("ES", "P-");
                json!({ "kty": "EC", "crv": curve, "x": base64(x), "y": base64(y) })
            }
            _ => {
                let public = PublicKeyComponents::<Vec<u8>>::from(self.rsa().public());
                json!({ "kty": "RSA", "n": base64(public.n), "e": base64(public.e) })
            }
        };
        let (kid, alg) = (&self.header["kid"], self.algorithm());
        changed(key, json!({ "kid": kid, "alg": alg, "use": "sig" }))
    }

    pub fn sign(&self, claims: &Value) -> String {
        let message = [&self.header, claims].map(|part| base64(part.to_string()));
        let message = message.join(".");
        let (bytes, random) = (message.as_bytes(), SystemRandom::new());
        let mac = |hash| base64(hmac::sign(&hmac::Key::new(hash, &self.key), bytes));
        let rsa = |padding: &'static dyn signature::RsaEncoding| {
            let mut signature = vec![0; 256];
            (self.rsa().sign(padding, &random, bytes, &mut signature)).unwrap();
            base64(signature)
        };
        let signature = match self.algorithm() {
            "none" => String::new(),
            "HS256" => mac(hmac::HMAC_SHA256),
            "HS384" => mac(hmac::HMAC_SHA384),
            "HS512" => mac(hmac::HMAC_SHA512),
            "RS256" => rsa(&signature::RSA_PKCS1_SHA256),
            "RS384" => rsa(&signature::RSA_PKCS1_SHA384),
            "RS512" => rsa(&signature::RSA_PKCS1_SHA512),
            "PS256" => rsa(&signature::RSA_PSS_SHA256),
            "PS384" => rsa(&signature::RSA_PSS_SHA384),
            "PS512" => rsa(&signature::RSA_PSS_SHA512),
            "EdDSA" => base64(self.ed25519().sign(bytes)),
            _ => base64(self.ecdsa().sign(&random, bytes).unwrap()),
        };
        format!("{message}.{signature}")
    }
}
