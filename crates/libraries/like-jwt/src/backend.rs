//! Makes jsonwebtoken check signatures with ring, which the programs already use for TLS. Each of
//! its own backends would add a second library of cryptography.

use jsonwebtoken::{
    Algorithm::{self, *},
    DecodingKeyKind,
    crypto::{CryptoProvider, JwtVerifier, KeyUtils},
    errors::ErrorKind,
};
use ring::{error::Unspecified, hmac, signature as scheme};

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |algorithm, key| {
        if algorithm.family() != key.family() {
            return Err(ErrorKind::InvalidAlgorithm.into());
        }
        Ok(Box::new(RingVerifier(*algorithm, key.kind().clone())))
    },
    key_utils: KeyUtils::new_unimplemented(),
};

pub fn install() {
    // It fails only when it has been done before.
    let _ = RING.install_default();
}

struct RingVerifier(Algorithm, DecodingKeyKind);

impl RingVerifier {
    fn run(&self, message: &[u8], signature: &[u8]) -> Result<(), Unspecified> {
        let bytes = match &self.1 {
            DecodingKeyKind::SecretOrDer(bytes) => &bytes[..],
            DecodingKeyKind::RsaModulusExponent { .. } => &[],
        };
        let mac = |hash| hmac::verify(&hmac::Key::new(hash, bytes), message, signature);
        let public = |scheme: &'static dyn scheme::VerificationAlgorithm| {
            scheme::UnparsedPublicKey::new(scheme, bytes).verify(message, signature)
        };
        let rsa = |scheme: &'static scheme::RsaParameters| match &self.1 {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                // Some issuers put a zero byte first (RFC 7518, 6.3.1.1), which ring refuses.
                let (n, e) = (n.strip_prefix(&[0]).unwrap_or(n), &e[..]);
                scheme::RsaPublicKeyComponents { n, e }.verify(scheme, message, signature)
            }
            DecodingKeyKind::SecretOrDer(_) => public(scheme),
        };
        match self.0 {
            HS256 => mac(hmac::HMAC_SHA256),
            HS384 => mac(hmac::HMAC_SHA384),
            HS512 => mac(hmac::HMAC_SHA512),
            RS256 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA256),
            RS384 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA384),
            RS512 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA512),
            PS256 => rsa(&scheme::RSA_PSS_2048_8192_SHA256),
            PS384 => rsa(&scheme::RSA_PSS_2048_8192_SHA384),
            PS512 => rsa(&scheme::RSA_PSS_2048_8192_SHA512),
            ES256 => public(&scheme::ECDSA_P256_SHA256_FIXED),
            ES384 => public(&scheme::ECDSA_P384_SHA384_FIXED),
            EdDSA => public(&scheme::ED25519),
            _ => Err(Unspecified),
        }
    }
}

impl signature::Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), signature::Error> {
        (self.run(message, signature)).map_err(|_| signature::Error::new())
    }
}

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}
