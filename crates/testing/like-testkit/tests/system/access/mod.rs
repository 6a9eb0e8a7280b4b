//! End users who call the API themselves, and the rule of every route.

mod browsers;
mod claims;
mod end_user_share;
mod jwks;
mod keys;
mod reach;
mod reload;
mod remark;
mod routes;
mod rules;
mod tokens;
mod write_limit;

pub use routes::is_path_of;

use like_testkit::{Api, Installation};

use like_testkit::issuer::{SECRET, Signer, claims};

/// A configuration that takes tokens signed with [`SECRET`]. `rest` goes on in `[jwt]`.
pub fn with_secret(rest: &str) -> String {
    format!("[jwt]\nsecret = {SECRET:?}\n{rest}")
}

/// A caller with this user's token, signed with [`SECRET`].
pub fn as_user(likes: &Installation, user: impl ToString) -> Api {
    let token = Signer::secret(SECRET).sign(&claims(user));
    likes.api(0).with_token(Some(&token))
}

const OWN_LIKES: &str = "[kinds.post.actions.like]\nend_users = 'own'\n";
