//! Validates the claims of a token.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, errors::ErrorKind};
use like_events::{Id, IdType};
use like_runtime::config::Jwt;
use serde_json::{Map, Value};

use crate::error::TokenError;

/// How far the issuer's clock may be ahead: a token is often used in the second that it is made.
const SKEW_SECONDS: u64 = 10;

pub struct ClaimRules {
    validation: Validation,
    /// A claim other than `aud`, and the audience that it must hold. The library checks `aud`.
    other_audience: Option<(String, Value)>,
    user_claim: String,
    user_ids: IdType,
}

impl ClaimRules {
    pub fn new(jwt: &Jwt, user_ids: IdType) -> Self {
        let mut validation = Validation {
            validate_nbf: true,
            leeway: SKEW_SECONDS,
            // This cancels the leeway for `exp`, so a token expires on time.
            reject_tokens_expiring_in_less_than: SKEW_SECONDS + 1,
            ..Validation::default()
        };
        // The library compares these two only where the token has them, unless they are required.
        if let Some(issuer) = &jwt.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        let mut other_audience = None;
        match &jwt.audience {
            Some(audience) if jwt.audience_claim == "aud" => {
                validation.set_audience(&[audience]);
                validation.required_spec_claims.insert("aud".into());
            }
            Some(audience) => {
                validation.validate_aud = false;
                other_audience = Some((jwt.audience_claim.clone(), audience.as_str().into()));
            }
            None => {}
        }
        Self {
            validation,
            other_audience,
            user_claim: jwt.user_claim.clone(),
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
        let decoded = decode::<Map<String, Value>>(token, key, &validation);
        let claims = decoded
            .map_err(|error| token_error(error.into_kind()))?
            .claims;
        if let Some((claim, audience)) = &self.other_audience {
            match claims.get(claim) {
                Some(value) if value == audience => {}
                Some(Value::Array(values)) if values.contains(audience) => {}
                Some(_) => return Err(TokenError::Audience(claim.clone())),
                None => return Err(TokenError::Claim(claim.clone())),
            }
        }
        let user = match claims.get(&self.user_claim) {
            Some(Value::String(text)) => self.user_ids.parse(text),
            Some(Value::Number(number)) if !number.is_f64() => {
                self.user_ids.parse(&number.to_string())
            }
            _ => return Err(TokenError::Claim(self.user_claim.clone())),
        };
        let user = user.map_err(|error| TokenError::User(self.user_claim.clone(), error))?;
        let expires = claims.get("exp").and_then(Value::as_f64);
        Ok((user, expires.unwrap_or_default() as u64))
    }
}

fn token_error(error: ErrorKind) -> TokenError {
    match error {
        ErrorKind::InvalidSignature => TokenError::Signature,
        ErrorKind::ExpiredSignature => TokenError::Expired,
        ErrorKind::ImmatureSignature => TokenError::Early,
        ErrorKind::InvalidIssuer => TokenError::Issuer,
        ErrorKind::InvalidAudience => TokenError::Audience("aud".into()),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            TokenError::Claim(claim)
        }
        _ => TokenError::Malformed,
    }
}
