use jsonwebtoken::Algorithm;
use like_events::IdError;

/// Why a token is not accepted. No message quotes the token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token is neither that of a key nor a JWT with a supported signature")]
    Malformed,
    #[error("the token is signed with {0:?}, which is not the configured key's algorithm")]
    Algorithm(Algorithm),
    #[error("the token's `kid` is not among the keys at jwt.jwks_url")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet (`nbf`)")]
    Early,
    #[error("the token's `{0}` is missing or malformed")]
    Claim(String),
    #[error("the token's `iss` is not jwt.issuer")]
    Issuer,
    #[error("the token's `{0}` is not jwt.audience")]
    Audience(String),
    #[error("the token's `{0}` {1}")]
    User(String, IdError),
    /// The token may be good.
    #[error("the keys that sign end users' tokens cannot be fetched")]
    KeysUnavailable,
}
