//! What a token must say.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, errors::ErrorKind};
use like_events::{Id, IdType};
use like_runtime::config::Jwt;
use serde::Deserialize;
use serde_json::Value;

use crate::TokenError;

/// How far the issuer's clock may be ahead: a token is often used in the second that it is made.
const SKEW_SECONDS: u64 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    sub: Value,
    exp: Value,
}

pub struct Rules {
    validation: Validation,
    user_ids: IdType,
}

impl Rules {
    pub fn new(jwt: &Jwt, user_ids: IdType) -> Self {
        let mut validation = Validation {
            validate_nbf: true,
            leeway: SKEW_SECONDS,
            // This takes the leeway back for `exp`, which is kept to the second.
            reject_tokens_expiring_in_less_than: SKEW_SECONDS + 1,
            ..Validation::default()
        };
        // The library compares these two only where the token has them, unless they are required.
        if let Some(issuer) = &jwt.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &jwt.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        Self {
            validation,
            user_ids,
        }
    }

    /// Checks the signature and then the claims. Gives the user, and when the token expires.
    pub fn check(
        &self,
        token: &[u8],
        key: &DecodingKey,
        algorithm: Algorithm,
    ) -> Result<(Id, u64), TokenError> {
        let mut validation = self.validation.clone();
        validation.algorithms = vec![algorithm];
        let decoded = decode::<Claims>(token, key, &validation);
        let claims = decoded.map_err(|error| refusal(error.into_kind()))?.claims;
        let user = match claims.sub {
            Value::String(text) => self.user_ids.parse(&text),
            Value::Number(number) if !number.is_f64() => self.user_ids.parse(&number.to_string()),
            _ => return Err(TokenError::Claim("sub".into())),
        };
        let expires = claims.exp.as_f64().unwrap_or_default() as u64;
        Ok((user.map_err(TokenError::Subject)?, expires))
    }
}

fn refusal(error: ErrorKind) -> TokenError {
    match error {
        ErrorKind::InvalidSignature => TokenError::Signature,
        ErrorKind::ExpiredSignature => TokenError::Expired,
        ErrorKind::ImmatureSignature => TokenError::Early,
        ErrorKind::InvalidIssuer => TokenError::Issuer,
        ErrorKind::InvalidAudience => TokenError::Audience,
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            TokenError::Claim(claim)
        }
        _ => TokenError::Malformed,
    }
}
