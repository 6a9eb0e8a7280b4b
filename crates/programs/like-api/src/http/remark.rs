//! The three routes of the "remark service" interface that many Spring applications call. They are
//! other spellings of the action `like`.

use std::borrow::Cow;

use actix_web::{HttpResponse, dev::RequestHead, http::StatusCode};
use foldhash::HashSet;
use like_core::Item;
use like_engine::Engine;
use like_events::{Id, IdType};
use like_runtime::config::{Action, Remark};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Names, Query, Refusal, Want,
    body::{self, JsonId, MAX_LIST},
    json, toggles,
};

pub const USER_INFO: &str = "user-info";

/// One request to one of the routes.
pub struct Call<'a> {
    likes: &'a Engine,
    names: &'a Names<'a>,
    kinds: &'a [String],
    user: Id,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "an object with `bizId`, `bizType` and `liked`"
)]
#[schemars(rename = "RemarkForm")]
pub struct Form<'a> {
    #[serde(borrow)]
    biz_id: JsonId<'a>,
    #[serde(borrow)]
    biz_type: Cow<'a, str>,
    liked: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct IsLiked {
    liked: bool,
}

/// A number where the kind's ids are `int`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum BizId<'a> {
    Int(i64),
    Text(&'a str),
}

impl<'a> Call<'a> {
    pub fn new(
        likes: &'a Engine,
        names: &'a Names<'a>,
        request: &RequestHead,
    ) -> Result<Self, Refusal> {
        let mut headers = request.headers().get_all(USER_INFO);
        let user = match (names.own_user(), headers.next(), headers.next()) {
            (Some(user), ..) => user.clone(),
            (None, Some(header), None) => {
                let text = str::from_utf8(header.as_bytes());
                let text = text.map_err(|_| Refusal::bad(USER_INFO, "must be UTF-8"))?;
                names.user(USER_INFO, text)?
            }
            // Of two, one may be the client's own, to which a gateway has added the true one.
            _ => {
                let cause = "with a key, exactly one such header must give the user's id";
                return Err(Refusal::bad(USER_INFO, cause));
            }
        };
        let remark = likes.config.remark.as_ref();
        Ok(Self {
            likes,
            names,
            kinds: remark.map_or(&[], Remark::kinds),
            user,
        })
    }

    /// The interface's callers write their types in capitals, which a kind's name cannot have.
    fn action(&self, biz_type: &str, want: Want<'_>) -> Result<&'a Action, Refusal> {
        let mut kinds = self.kinds.iter();
        let Some(kind) = kinds.find(|kind| kind.eq_ignore_ascii_case(biz_type)) else {
            let cause = format!("{biz_type:?} is not one of remark.kinds");
            return Err(Refusal::field(StatusCode::NOT_FOUND, "bizType", cause));
        };
        (self.names.kind(kind)?).action("bizType", Remark::ACTION, want)
    }

    pub async fn like(&self, body: Vec<u8>) -> Result<HttpResponse, Refusal> {
        let form: Form = body::parse(&body)?;
        let action = self.action(&form.biz_type, Want::Write(&self.user))?;
        let item = self.names.item_in("bizId", action, &form.biz_id.0)?;
        let write = toggles::checked(self.names, action, item, self.user.clone(), form.liked)?;
        toggles::written(self.likes.write(vec![write]).await[0]?)?;
        Ok(HttpResponse::Ok().finish())
    }

    pub async fn is_liked(&self, query: &Query<'_>) -> Result<HttpResponse, Refusal> {
        let required = |name| {
            query
                .one(name)?
                .ok_or_else(|| Refusal::bad(name, "is required"))
        };
        let action = self.action(&required("bizType")?, Want::EdgesOf(&self.user))?;
        let item = self.names.item_in("bizId", action, &required("bizId")?)?;
        let _share = self.names.share.admit_counts(1).await?;
        let readings = self.likes.read(vec![item], Some(self.user.clone())).await?;
        Ok(json(&IsLiked {
            liked: readings[0].active,
        }))
    }

    pub async fn liked(&self, query: &Query<'_>) -> Result<HttpResponse, Refusal> {
        let _admitted = self.names.share.admit_page().await?;
        let want = Want::EdgesOf(&self.user);
        let actions = match query.one("bizType")? {
            Some(biz_type) => vec![self.action(&biz_type, want)?],
            None => successes(self.kinds.iter().map(|kind| self.action(kind, want)))?,
        };
        if !query.has("bizIds") {
            return Err(Refusal::bad("bizIds", "is required, as in ?bizIds=1,2"));
        }
        let may_hold_comma = actions.iter().any(|action| action.ids == IdType::Text);
        let (mut asked, mut count) = (Vec::<(IdType, Item)>::new(), 0);
        query.list("bizIds", may_hold_comma, |text| {
            count += 1;
            if count > MAX_LIST {
                return Err(Refusal::bad("bizIds", body::too_long()));
            }
            // The kinds' ids may be of different types, and an id need only be one of them.
            let item =
                |action: &&Action| Ok((action.ids, self.names.item_in("bizIds", action, text)?));
            asked.extend(successes(actions.iter().map(item))?);
            Ok(())
        })?;
        let _share = self.names.share.admit_counts(asked.len()).await?;
        let items = asked.iter().map(|(_, item)| item.clone()).collect();
        let readings = self.likes.read(items, Some(self.user.clone())).await?;
        let mut seen = HashSet::default();
        let liked = (asked.iter().zip(readings))
            .filter(|((_, item), reading)| reading.active && seen.insert(&item.id))
            .map(|((ids, item), _)| match item.id.as_str().parse::<i64>() {
                Ok(number) if *ids == IdType::Int => BizId::Int(number),
                _ => BizId::Text(item.id.as_str()),
            });
        Ok(json(&liked.collect::<Vec<_>>()))
    }
}

/// Those that succeeded or, if none did, the last refusal.
fn successes<T>(results: impl Iterator<Item = Result<T, Refusal>>) -> Result<Vec<T>, Refusal> {
    let (mut found, mut last) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(one) => found.push(one),
            Err(refusal) => last = Some(refusal),
        }
    }
    last.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}
