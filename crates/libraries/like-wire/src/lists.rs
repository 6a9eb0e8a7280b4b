use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use like_events::{Id, milliseconds};
use serde::{Deserialize, Serialize};

/// A page of a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListPage<T> {
    pub entries: Vec<T>,
    /// The cursor of the next page. Only null ends a list: a page may be short, or empty.
    pub next: Option<String>,
}

/// A derived schema would inline `T` and be called `ListPage_T`, in generated clients too.
#[cfg(feature = "schema")]
mod schema {
    use std::borrow::Cow;

    use utoipa::{
        PartialSchema, ToSchema,
        openapi::{ArrayBuilder, ObjectBuilder, Ref, RefOr, Schema, Type, schema::SchemaType},
    };

    impl<T: ToSchema> PartialSchema for super::ListPage<T> {
        fn schema() -> RefOr<Schema> {
            let entries = ArrayBuilder::new().items(Ref::from_schema_name(T::name()));
            let next = ObjectBuilder::new()
                .schema_type(SchemaType::from_iter([Type::String, Type::Null]))
                .description(Some("The cursor of the next page. Only null ends a list."));
            let page = ObjectBuilder::new()
                .property("entries", entries)
                .property("next", next);
            page.required("entries").required("next").into()
        }
    }

    impl<T: ToSchema> ToSchema for super::ListPage<T> {
        fn name() -> Cow<'static, str> {
            format!("{}Page", T::name()).into()
        }

        fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
            schemas.push((T::name().into(), T::schema()));
        }
    }
}

/// An entry in the list of an item's users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct UserEntry {
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub user: Id,
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
}

/// An entry in the list of a user's items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct ItemEntry {
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub item: Id,
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
}

/// The reply to `GET /v1/users/{user}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Totals {
    /// By kind, and then by action.
    pub counts: BTreeMap<String, BTreeMap<String, i64>>,
}

/// The reply to `GET /v1/rankings/{kind}/{action}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Ranking {
    pub entries: Vec<Ranked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Ranked {
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub item: Id,
    pub count: i64,
}
