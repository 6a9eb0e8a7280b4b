//! What people call their columns. Names are compared by their letters and digits alone, in lower
//! case, so `postId`, `Post ID` and `post_id` are one name.

use crate::Subject;

pub fn normalized(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Item,
    User,
    At,
    Count,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Item => "item",
            Self::User => "user",
            Self::At => "time",
            Self::Count => "total",
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Item => "--item",
            Self::User => "--user",
            Self::At => "--at",
            Self::Count => "--count",
        }
    }

    /// How well a normalized name fits, the lowest best. Two columns that fit equally are ambiguous.
    pub fn rank(self, name: &str, subject: Option<&Subject>) -> Option<usize> {
        let (kind, action) = subject.map_or_else(Default::default, |subject| {
            let action = &subject.action;
            (normalized(action.kind()), normalized(action.action()))
        });
        let ranks = match self {
            // In a table of follows, user_id is whichever side the other column is not.
            Self::Item if kind == "user" => vec![
                "item followee followed following followeduser followuser target targetuser touser"
                    .into(),
                "user".into(),
            ],
            Self::User if kind == "user" => {
                vec!["follower fan actor source fromuser".into(), "user".into()]
            }
            Self::Item => vec![
                format!("item {kind}"),
                "biz target object entity subject content resource likeable likable votable \
                 favoritable reactable"
                    .into(),
                subject.filter(|s| s.tally).map_or("", |_| "id").into(),
            ],
            Self::User => vec![
                "user uid liker likedby voter actor".into(),
                "member account profile customer person username createdby".into(),
            ],
            Self::At => vec![
                format!("at likedat liketime {action}at {action}dat {action}edat {action}time"),
                "createdat created createdon createtime createdtime createddate createdate \
                 creationdate datecreated ctime gmtcreate insertedat timestamp ts time date datetime"
                    .into(),
                "updatedat updated updatetime modifiedat gmtmodified".into(),
            ],
            Self::Count => vec![
                format!("{action}s {action}count {action}scount num{action}s total{action}s"),
                "count total".into(),
            ],
        };
        let is_id = matches!(self, Self::Item | Self::User);
        let stem = (name.strip_suffix("uuid").or(name.strip_suffix("id"))).filter(|_| is_id);
        let fits = |known: &str| known == name || Some(known) == stem;
        (ranks.iter()).position(|names: &String| names.split_whitespace().any(fits))
    }
}

/// What a column says about whether a row belongs in the import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// True where the toggle is on.
    State,
    /// Set where the toggle is off.
    Removal,
    /// Tells kinds or actions apart.
    Type,
}

pub fn meaning(name: &str) -> Option<Meaning> {
    let bare = name.strip_prefix("is").unwrap_or(name);
    let is_among = |names: &str| names.split_whitespace().any(|known| known == bare);
    let removals =
        "del deleted removed unliked unfollowed cancel canceled cancelled revoked discarded";
    let is_removal = |stem: &str| {
        let rest = bare.strip_prefix(stem);
        rest.is_some_and(|rest| matches!(rest, "" | "at" | "on" | "flag" | "time"))
    };
    if removals.split(' ').chain(["delete"]).any(is_removal) {
        Some(Meaning::Removal)
    } else if is_among(
        "like liked active enabled valid on state status likestatus likestate vote voted voteflag \
         value direction favorite favourite favorited favourited followed following",
    ) {
        Some(Meaning::State)
    } else if is_among("kind action verb event reaction emoji votescope")
        || name.ends_with("type")
        || name.ends_with("typeid")
    {
        Some(Meaning::Type)
    } else {
        None
    }
}
